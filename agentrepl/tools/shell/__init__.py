"""Holds the tools that run commands: bash, bash_output and bash_kill.

Start with `bash`. Each command is a `process.Job`, which reads a `Process` into a `capture`: that
cleans the output, and keeps its two ends in memory and the whole in a file. `reaper` finds and
signals process groups, and ends them if agentrepl dies. `check_results` adds the tallies and
failures of the tests and linters that a command ran.

A command has a session of its own, no terminal and no API key. Stopping one stops all that it
started, with a grace period before KILL. Memory stays flat however much it prints.
"""
