"""This package keeps conversations on disk, each as an append-only log of durable events.

Events go into `log.Log.append`, and come back from `Log.resume` or `Log.fork`. Start there.

- `lines` reads and writes the log's lines, and `codec` converts an event to and from JSON.
- `upgrades` gives old events the fields that they have now.
- `recovery` closes a turn whose process died.
- `index` lists conversations, and `outputs` keeps their long outputs.
- `importers` reads other agents' logs as our events, and `adoption` makes a log of ours from one.
- `export_files` saves an export.

The format is released: stored names never change, and every old log must still open. A damaged line
costs only itself, and a newer format is refused. One process at a time writes a log, and a failure
to write never stops the conversation.
"""
