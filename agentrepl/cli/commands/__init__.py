"""This package holds the subcommands, one module each.

`cli/args.py` declares their flags, and imports a module only when its subcommand runs. Each
takes plain arguments and returns the exit code. A mistake of the user's raises `UsageError`,
which `cli.run` prints, with exit code 2.

None of them needs a key or sends a request to the API. `view` and `export` never write to the
log that they read. `trust` also holds the question that start-up asks about a project's files.
"""
