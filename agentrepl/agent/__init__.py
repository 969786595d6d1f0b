"""Runs the loop between the model and the tools, behind the `Session` protocol.

Prompts come in through `session.LocalSession`. Events go out through `event_stream`, and questions
through the `Approver`. `services` builds what a conversation shares with its subagents.

Read `turns` (a turn's start and end), `loop` (requests and calls in alternation), `requester` (one
response) and `call_runner` (its calls). Prompts wait in `prompt_queue`. The rest, by job:

- Admitting a call: `gate` has a `proposal` judged (`judgement`) under the `live_policy`. It offers
  a `command_preview`, and asks about an `edit_batch` at once. `hooks/` runs the user's hooks.
- Running it: `call_context` serves the tool, `sandboxing` confines a command, `write_lock` says who
  must wait, and `jobs` follows what outlives its call. `user_calls` are the user's own.
- Undoing it: `change_capture` and `snapshot_tracker` find its changes, less those of `neighbours`.
  `undo_service` takes them back, and `worktrees/` keeps a conversation's apart.
- Telling the model: `system_prompt`, `instructions/`, `results`, `reminders`, `changed_files` and
  `loose_ends`. `output_schema` checks its last answer.
- Making room: `clearing`, then `compaction`, which keeps a `carry_over`. `budget` limits the cost.
- Extending it: `custom_commands`, `named_model`, `mcp_servers` and `mcp_attachments`.
- `capabilities` is what a front end can ask for, and `acp/` has another agent answer instead.

What must stay true:
- A turn ends with `TurnEnded` and leaves no call open, whether it finished, failed or was stopped.
- `Gate` judges again after every wait, and every decision is audited.
- State comes from the fields of events, never from their wording.
- Each class is passed the services that it uses, and none blocks the event loop.
"""
