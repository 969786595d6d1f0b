"""Saves files before calls change them, and takes those changes back.

Going in, `snapshotter` takes a `snapshot` around each command: the workspace's tree from `scanner`,
and from `backups` what that leaves out. The bytes go to `objects`. `attribution` turns two
snapshots into the command's changes, and marks those that may be someone else's.
`coverage` says what a tree leaves out, with `git_files` for what git tracks. `inotify` says which
folders need no new look, `outside_files` what a program may consume unsaved, and `states` reads
one file.

Coming back, `ledger` folds the calls' changes out of the events, `planner` works out an undo with
`merge`, and `apply` writes it. `review` gives the net changes, and `retention` removes old blobs.
Start at `planner.plan_undo`.

Everything here blocks, so the agent calls it from threads. A plan changes no file, an undo writes
all of its files or none, and whatever it removes is stored first, so that a redo can bring it back.
"""
