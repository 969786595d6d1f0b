"""Runs a command that nobody has approved, to learn what it would change.

Start with `overlay.Overlay`, which gives what to start in place of the command: the sandbox's view
of the machine, with the workspace under an overlay that lives in memory. `syscalls` and
`supervisor` close the ways out that mounts leave open, and `changes` reads what the overlay caught.

Nothing that the command does may last, and it must see no more than a sandboxed command sees. What
it leaves in the overlay is hostile data: no link there is followed, and no size is trusted.
"""
