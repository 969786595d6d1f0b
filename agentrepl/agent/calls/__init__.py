"""Runs the calls of a response, and gives each one a result.

Start at `runner`, which has each call approved, runs its tool and reports how it ended.
`tool_context` is what the tool is given, `sandbox` confines a command, and `write_lock` says who
must wait. `jobs` follows a command that outlives its call. `results` words the result of a call
that its tool did not finish, such as one that was refused or interrupted.

What must stay true: every call gets exactly one result, however it ends.
"""
