"""Holds the tools that run commands: `bash`, and in `job_tools` those that act on its jobs.

Start with `bash`. Each command is a `job.Job`, which reads a `process.Process` into a `capture`,
through a `terminal` if it has one. That cleans the output, and keeps its two ends in memory and the
whole in a file. `shell_report` has bash say how it ended: from that come the `environment` of the
next command and, in `pipeline`, its status. `results` words that, and adds the tallies and failures
of the tests and linters that it ran. `reaper` finds and signals process groups, and ends them if
agentrepl dies. `ports` finds what a job listens on.

A command has a session of its own, never the user's terminal, and no API key. Stopping one stops
all that it started, with a grace period before KILL. Memory stays flat however much it prints.
"""
