"""Deals with the process itself: its threads, signals, standard streams and errors.

- `errors` has `UsageError`, the log of faults and the one line that reports a crash. Start there.
- `cancellation` runs work that must stop promptly, or must not stop half way. `threads` runs work
  that a user who quits does not wait for.
- `event_loop`, `streams` and `type_ahead` serve the front ends that own a terminal.
- `child_process` runs an MCP server or another agent, and leaves nothing of it behind.
- `git` is the one way to run git, and `tasks` keeps the tasks that an object has started.

Nothing but the interface writes to the terminal while a screen is up, and the terminal is left as
it was found, however the process ends.
"""
