"""Gives a conversation a git worktree of its own, and brings its changes into the main checkout.

`lifecycle` makes and removes a worktree, whose record is in `core/fs/worktrees`. `changes` works
out what it has changed and what merging that would do, and `ignored` what no merge would save.
`service` is the session's capability: it runs the set-up command, and applies a merge as a row.
`git` runs git for them all.

What must stay true:
- A merge writes all of its files or none, and touches neither the index nor any branch.
- A worktree is removed only when the main checkout has all that it changed. In doubt, it stays.
- No hook runs, and in a worktree, where an agent has written, no filter either.
"""
