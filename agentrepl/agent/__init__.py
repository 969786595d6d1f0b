"""Runs the loop between the model and the tools, behind the `Session` protocol.

Prompts come in through `session.LocalSession`. Events go out through `event_stream`, and questions
through the `Approver`. `services` builds what a `conversation` shares with its subagents, and
`capabilities` is what a front end can ask for.

Read `turns` (a turn's start and end), `loop` (requests and calls in alternation), `requester` (one
response) and `calls/runner` (its calls). `startup` precedes the first request, and each goes out
through `metered_model`, within the `budget`. `named_model`, `output_schema` and `mcp_servers`
change the model, the form of its last answer and its tools. `mention_syntax` parses `@names`.
The packages:

- `prompts/` queues and expands what the user sends, and `context/` is what else the model is told.
- `approval/` decides whether a call may start, `calls/` runs it, and `changes/` lets it be undone.
- `instructions/` reads the user's instructions, commands and skills, and `hooks/` runs their hooks.
- `worktrees/` keeps a conversation's changes apart, and `acp/` has another agent answer instead.

What must stay true:
- A turn ends with `TurnEnded` and leaves no call open, whether it finished, failed or was stopped.
- State comes from the fields of events, never from their wording.
- Each class is passed the services that it uses, and none blocks the event loop.
"""
