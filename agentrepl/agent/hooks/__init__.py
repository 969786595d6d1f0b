"""Runs the user's hooks: shell commands before a call, after one, and at the end of a turn.

Settings and a call come in. A blocked result, a question for the user or a note for the model goes
out. Start at `runner`. `messages` has the JSON that a hook reads and writes, and `process` runs it.

What must stay true:
- A `before` hook that gives no answer blocks the call, and no hook can approve one.
- A `before` hook sees the call as it will run, so it runs again after the user edits the call.
- What an `after` hook changes counts as the call's own change, and is undone with it.
"""
