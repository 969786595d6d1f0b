"""MCP servers, and their tools as ours. The `mcp` package is loaded only to connect to one."""
