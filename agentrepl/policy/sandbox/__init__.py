"""Confines commands with bubblewrap.

Start with `bubblewrap.Sandbox.wrap`, which gives what to start in place of a command. `mounts`
works out what that sees of the file system, with `placeholders` for protected paths that are
missing.
"""
