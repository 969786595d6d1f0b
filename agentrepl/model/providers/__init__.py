"""Holds one adapter for each API, which is the only code that knows that API's wire format.

Start at `registry`, which makes the model that a name asks for. `routing` moves it between
providers. `claude/` is the default provider. Every other is a row of `table` or a table of the
settings, run by `http_provider` with the formats of `openai/` or `claude/`. `discovery` says which
are set up.

To add a server, add a row to `table`. To add an API, write its encoder and its decoder, and list
them in `http_provider`. A provider is sent the key of its own variable, and never another's.
"""
