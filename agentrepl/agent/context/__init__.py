"""Decides what the model is told besides the user's prompts, and makes room when that is too much.

- Telling: `system_prompt` comes first. `reminders` adds what happened outside the conversation,
  `resumption` what happened while it was closed, `changed_files` what changed on disk, and
  `loose_ends` what a turn is about to leave undone.
- Making room: `clearing` drops old results. If that is not enough, `compaction` replaces the
  history with a summary, and keeps a `carry_over` word for word.
- `cache_misses` says which of those steps, or which pause, made a request cost more.

What must stay true: each of these is an event, so a resumed conversation sends the same history.
"""
