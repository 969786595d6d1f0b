"""Adapts Anthropic's Messages API, at Anthropic, at a gateway, on Bedrock or on Vertex.

Start at `provider`, which joins two halves. `messages_api` is pure: it encodes requests, decodes
the stream and holds the API's rules on a history. The bytes go to an address from `endpoints`,
through the SDK's client in `connection` or through the shared transport.

The SDK takes over a second to import. So `connection` is only imported in a thread, and neither
starting, quitting nor a request with a plain key waits for it. `lazy_imports` loads less of it
where Python can. The first frame imports `endpoints`.
"""
