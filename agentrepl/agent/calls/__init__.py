"""Runs the calls of a response, and gives each one a result.

Start at `runner`, which orders a response's calls, and `call_run`, which takes one from its gate to
its result. `tool_context` is what the tool is given, `secrets` masks its output, `sandbox` confines
a command, and `write_lock` says who must wait. `jobs` follows a command that outlives its call.
`results` words the result of a call that its tool did not finish, such as a refused one.

What must stay true: every call gets exactly one result, however it ends.
"""
