"""This package is where the user writes a prompt.

Keys and pastes go into `draft.Draft`, and Enter hands its text on as a prompt or a command. Start
there.

- `menu` offers completions above the draft, and `path_completion` finds those for `@path`.
- `history` steps through earlier prompts, and `history_files` saves them and unsent drafts.
- `vi` adds vi mode, and `vi_changes` its `u` and `.`.
- `controller` wires these to the draft once there is a conversation behind it.

A large paste or a dropped image is a chip: one character in the buffer, expanded when the draft is
sent. What the user has typed is never lost: a prompt that was not sent comes back to the draft.
Disk work stays off the event loop.
"""
