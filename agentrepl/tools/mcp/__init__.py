"""Offers what MCP servers have. Settings come in; tools, prompts and resources go out.

`declarations` reads which servers there are, and names their tools. `server` is one server's life,
from connecting to its end: start there. `on_demand` keeps large sets of tools out of the request.
A `connection` speaks over `stdio` or `remote` HTTP, where `oauth` signs in and `token_store` keeps
the result. `conversion` turns schemas and answers into ours. `elicitation` makes questions of a
server's form, which `call_questions` puts to the user during a call.

Only `connection` and what it imports use the `mcp` package, which is slow to load, and they are
imported in a thread once a server starts. An untrusted server is never started, and none is given a
provider's credentials. A server's failure is its own, and never ends the conversation.
"""
