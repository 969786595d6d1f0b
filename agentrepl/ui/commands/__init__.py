"""The `/commands`, written once for every layout.

`table` tells a prompt from a `!command` and a `/command`. It also finds a command by its name and
runs it with its arguments. A command acts through a capability of the `Session`, reaches the user
through a `Console`, and reports a mistake by raising `CommandError`.

Start with `builtin`, which gathers the commands; each other module is a family of them. To add one,
return it from its family's function when the capability is present, and reserve its name in
`agent.instructions`, so that no custom command takes it.

A command runs on the event loop, so its slow part goes to `Console.start`. Nothing here imports a
layout.
"""
