"""Decides whether a call may run.

Its effects, the rules and the mode go in; a `Decision` comes out.

Start with `policy.Policy.judge`. It has `shell/` break a command into acts, and `evaluate` rule on
each act, path and URL, with `matching` for the rules and `paths` for the guarded places. The
strictest ruling wins. `permissions` holds the rules in force, and `claude_rules` reads Claude
Code's. `tool_limits` narrows a subagent's tools.

Around a decision, `disk_checks` looks at the disk and at git for the dialog. `sandbox/` confines a
command, `preview/` tries one out, `secrets/` masks its output, and `audit` records the outcome.

Judging runs nothing and never raises. What cannot be understood is never taken for harmless, and a
deny rule holds in every mode.
"""
