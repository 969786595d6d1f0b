"""Offers the tools of MCP servers. Settings come in, and a `ToolSpec` for each tool goes out.

`declarations` reads which servers there are, and names their tools. `server` is one server's life,
from connecting to its end: start there. It makes a `connection`, which speaks over HTTP or `stdio`.
That also converts schemas and results. `on_demand` keeps large sets of tools out of the request.

Only those last three import the `mcp` package, which is slow to load, and they are imported in a
thread once a server starts. An untrusted server is never started, and none is given Anthropic's
credentials. A server's failure is its own, and never ends the conversation.
"""
