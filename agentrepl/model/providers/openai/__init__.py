"""Adapts OpenAI's two APIs, at OpenAI and at every server that copies one of them.

`providers.http_provider` sends what is made here. `responses_api` and `chat_api` are both
pure: each encodes requests and decodes the stream. `encoding` has what both need, and `model_list`
reads a server's list of models. How servers differ is in the rows of `providers.table`.

Reasoning is shown as a thinking block, which these encoders never send. What the server needs
back is a response's `provider_state`, and that goes to the same model alone.
"""
