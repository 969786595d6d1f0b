"""Runs the loop between the model and the tools, behind the `Session` protocol.

Prompts come in through `session.LocalSession`. Events go out through `event_stream`, and questions
through the `Approver`. `services` builds what a conversation shares with its subagents.

Read `turns` (a turn's start and end), `loop` (requests and calls in alternation), `requester` (one
response) and `call_runner` (its calls). Prompts wait in `prompt_queue`, and `gate` admits a call.
`requester` makes room by `clearing`, and then by `compaction`, which keeps a `carry_over`.
`gate` offers a `command_preview`, and asks about an `edit_batch` at once.
`jobs` follows a command that outlives its call, and `job_changes` finds which changes are its own.
`neighbours` knows what other conversations write, and `write_lock` which call must wait.
`mcp_servers` offers the tools of MCP servers, and `mcp_attachments` their prompts and resources.
`custom_commands` carries out a `/command`, and `named_model` uses the model that a file names.
`changed_files` and `loose_ends` tell the model, unasked, what it would otherwise have to find out.

What must stay true:
- A turn ends with `TurnEnded` and leaves no call open, whether it finished, failed or was stopped.
- `Gate` judges again after every wait, and every decision is audited.
- State comes from the fields of events, never from their wording.
- Each class is passed the services that it uses, and none blocks the event loop.
"""
