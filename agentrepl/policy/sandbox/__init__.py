"""Confines commands with bubblewrap.

Start with `bubblewrap.Sandbox.wrap`, which gives what to start in place of a command. `mounts`
works out what that sees of the file system, with `placeholders` for protected paths that are
missing. `repository` decides when git may write in `.git`, and `host` finds the programs.

A conversation's commands share the network in `namespace`, which leads nowhere. `bridge` joins it
to the user's, through `proxy` for other hosts, and no connection leaves before it is allowed.
"""
