"""Finds what each call changed on disk, and takes it back when the user asks.

Start at `capture`, which surrounds one call. For a command it has `snapshot_tracker` compare the
files before and after, less what the `neighbours` (other conversations in the folder) wrote.
`undo_service` offers undo, redo and review. Snapshots and merging are in `agentrepl.undo`.

What must stay true: content that a call replaces can be had again, or the user was asked first.
"""
