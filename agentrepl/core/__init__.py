"""Holds the types that all packages share, and the low helpers. It imports no other package.

A front end drives a `session.Session`, hears its `events`, and answers through an
`approval.Approver`. A tool call is a `calls.Call`: its tool declares `effects`, the policy weighs
those against `rules` and gives a `decision`, and the call ends in a `calls.Result`. A message is
made of `blocks`. Start with `events`, then `calls`.

- `capabilities` are a session's optional parts. `undo_plans`, `previews` and `review` hold what
  the agent and the front ends tell each other about undo, a preview and a review.
- `addresses` parses URLs and `routes` finds the way to a host.
- `frozen` and `regex` put off the cost of a class and a pattern until it is used.
- `config/` reads the settings, `fs/` handles files, and `runtime/` the process and its threads.
- `usage` adds up what was spent, and `humanize` words counts, sizes and times.
- `checks/` parses the output of test runners, type checkers, linters and compilers.
- `json_data` limits and checks outside JSON. `json_rpc` carries the Agent Client Protocol, for the
  client and the server alike.
- `text`, `escapes` and `masking` make outside text safe to store, send and show, and `credentials`
  names the variables that hold a provider's key.

Values are immutable. The fields of events, and of all that they hold, are a stored format. The
first frame imports most of this package, so nothing here may be slow to import.
"""
