"""This package decides what each tool's call looks like.

A formatter is a pure function from a `Call` to a `View`: a title, an argument, a summary and
blocks, none of which knows a width. Start with `view`, which defines both, and `registry`, which
picks one by the tool's name.

- `read`, `changes`, `search`, `shell`, `web` and `tasks` hold the built-in formatters.
  `checks` adds a command's tallies and failures.
- `default` formats any other tool, and any call that its own formatter fails on.
- `parts` holds what formatters build with.
- `plugins` loads the user's formatters, and `overrides` applies their `[tools.*]` settings.

A formatter sees calls that are still streaming, and other agents' calls, so any argument may be
missing. It reads facts rather than parsing output, and names roles rather than colours.
`Registry.view` never raises.
"""
