"""This package holds the small screens that run before any conversation opens.

- `app` runs one of them as an application of its own, and asks whether to trust a project's
  settings or MCP servers. Start with `run_alone`.
- `picker` chooses a conversation or another agent's log from a list, with a preview.

Each blocks until the user has chosen, gives the terminal back and returns the choice. In the plain
layout each asks on a line instead. The trust question has the same guard as the dialog, so a prompt
that is typed ahead cannot answer it.
"""
