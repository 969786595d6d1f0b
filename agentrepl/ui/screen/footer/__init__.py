"""This package draws the bottom of the screen, which the full and inline layouts share.

From the top, that is whatever waits (todos, queued prompts, a parked question, a menu), the rule
that says what is going on, the draft and the status line.

- `footer` stacks those lines. Start there.
- `bars` decides what the rule and the status line say at this moment.
- `status` fits them to a width, and holds the brief messages that flash there.
- `branch` reads the git branch that the status line names.

In each frame a layout calls `Footer.room`, draws the transcript in that many lines, and then calls
`Footer.beneath`. Hints name keys by their action, so they follow the user's bindings.
"""
