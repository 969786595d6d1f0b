"""Holds the tools that the model can call. Arguments come in as JSON, and a `Result` goes out.

A tool is a frozen class whose fields are its arguments and whose docstring is what the model is
told. `protocol` says what it must have and what it may ask of the agent: start there. `schema`
derives its JSON schema and its parser, and `registry` lists the built-in ones. `state` is what
tools remember between calls.

The tools are in `files/`, `search/`, `shell/`, `web/` and `tasks`; `mcp/` adds those of servers.
The `skill` tool is made in `agent/instructions`, from the skills that it finds.

A tool declares its effects, and never decides or draws. Its result is bounded, it fails by raising
`ToolError`, and it never blocks the event loop.
"""
