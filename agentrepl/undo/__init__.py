"""Saves files before calls change them, and takes those changes back.

Going in, `snapshotter` takes a `snapshot` around each command: the workspace's tree from `scanner`,
and from `backups` what that leaves out. The bytes go to `objects`, one file's through `states`.
`coverage` and `git_files` say what a tree leaves out, `inotify` which folders need no new look, and
`outside_files` what a program may consume unsaved. `attribution` turns two snapshots into the
command's changes, and marks those that may be someone else's.

Coming back, `ledger` folds the calls' changes out of the events, `planner` works out an undo with
`merge`, and `apply` writes it through `files`. `review` gives the net changes, and `retention`
removes old blobs. Start at `planner.plan_undo`.

Everything here blocks, so the agent calls it from threads. A plan changes no file, an undo writes
all of its files or none, and whatever it removes is stored first, so that a redo can bring it back.
"""
