"""Adapts OpenAI's two APIs, at OpenAI and at every server that copies one of them.

Start at `provider`, which sends over the shared transport. `responses_api` and `chat_api` are
pure: each encodes requests and decodes the stream. `encoding` has what both need, and `listing`
reads a server's list of models. How servers differ is in the rows of `providers.table`.

Reasoning is shown as a thinking block, which has no signature and so never enters the history.
What the server needs back is a response's `provider_state`, and goes to that same model alone.
"""
