"""Runs the user's hooks: shell commands around calls, and at other moments of a conversation.

Settings and a call or a prompt come in. A blocked result, a changed call, a question for the user
or a note for the model goes out. Start at `runner`, which `calls` uses around a call and
`lifecycle` at the other moments. `messages` has the JSON that a hook reads and writes, and
`process` runs it.

What must stay true:
- A `before` or `prompt` hook that gives no answer blocks, unless it is Claude Code's and its
  program is missing. No hook can approve a call, and one that a hook has changed is judged again.
- A `before` hook sees the call as it will run, so it runs again after the user edits the call.
- What an `after` hook changes counts as the call's own change, and is undone with it.
"""
