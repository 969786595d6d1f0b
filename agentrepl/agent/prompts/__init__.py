"""Turns what the user sends into what the model is given.

Start at `queue`, where a prompt waits until the model can take it. `custom_commands` expands
`/name arguments`, `user_calls` runs a `!command`, `mentions` attaches what is named with `@`, and
`mcp_attachments` fetches a server's prompts and resources.

What must stay true: a prompt is given to the model or handed back to the user, never lost.
"""
