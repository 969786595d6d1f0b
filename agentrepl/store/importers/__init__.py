"""This package reads any agent's log, ours included, as agentrepl's events.

A file or stream goes into `reader.LogReader`, and events come out a piece at a time. Start there.
On the way:

- `record_source` and `json_records` turn bytes into JSON records.
- `claude_code`, `codex`, `gemini`, `pi` or `api_messages` reads each record, by way of
  `fields`, and finds the facts in a tool's output with `results`.
- `recorder` turns what that importer reports into events.

`discovery` lists other agents' logs on this machine. CONTRIBUTING.md shows how to add an importer.

A log is untrusted and may still be growing: any field may be missing or of the wrong type, a bad
record costs only itself, and no path in it may lead outside its folder. Nothing here writes a file.
"""
