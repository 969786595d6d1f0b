"""Turns the settings files into one checked `Configuration`.

Start with `loading.load`. It has `discovery` find the folders, reads each file as a
`toml_document`, checks it against the classes of `settings` by way of `schema`, and lays a
project's values over the user's. `claude_settings` adds Claude Code's files, and `claude_grants`
reads their allow rules, variables, hooks and folders.
`rule_files` is the only module that writes to a settings file. `hook_matchers` says which calls a
hook is for. `markdown_files` finds commands, skills and subagents, `front_matter` parses their
first block, and `command_trust` says which of them may allow a tool.

Until the user accepts a project's file (`trust`), it can only restrict, or change the look. A
mistake in one of our files is a `UsageError` with its line; one in another program's file is a
notice. A setting keeps its name for good.
"""
