"""This package folds a conversation's events into the items that a reader sees.

Events go into `transcript.Transcript.apply`, which keeps a list of `items`: prompts, answers,
thoughts, notices, and a row for each call with its result. Start with `items`, then `transcript`.

- `stacks` groups neighbouring calls, and `citations` joins an answer that cites sources.
- `failures` says why a call did not succeed.
- `activity` is a second, smaller fold: what the agent is doing, and what it has cost.
- `standing` follows the checks, the jobs and the turn, and writes its summary.
- `net_changes` adds up the changes to files, and `renames` pairs a deletion with its creation.
- `filters` finds items by words, and `backlog` describes the stored events that a screen opens
  with.

Replaying the stored events must give the same items as the live ones did. An item changes in place
and bumps its `version`, which is how caches know. Nothing here knows a width or a colour.
"""
