"""Adapts Anthropic's Messages API, at Anthropic, at a gateway, on Bedrock or on Vertex.

Start at `provider`, which joins two halves. `messages_api` is pure: it encodes requests, decodes
the stream and holds the API's rules on a history. `connection` sends the bytes through the SDK to
an address from `endpoints`, and `errors` explains what went wrong.

The SDK takes over a second to import. So `connection`, `errors` and `preload` are only imported in
a thread, and neither starting nor quitting waits for them.
"""
