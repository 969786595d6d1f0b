"""Runs another agent behind our screen, over the Agent Client Protocol (`--with NAME`).

`session.AcpSession` is our own session with the model's part handed over: the queue, the policy,
the snapshots, undo and the log are the same. Read `turn` (one prompt), then `relay` (the agent's
calls), `holder` (one that waits for us) and `rows` (its words). `client` is the process and the
protocol, `choices` its models and modes, `calls` reads a call, and `profiles` has how the agents
differ. An agent runs `hook.sh` before a call, and `hook_server` is the other end of that.
`opencode_rules` makes opencode ask, and `log_masker` keeps secrets out of what we store.

What must stay true:
- A report of a call is no barrier: it may come after the write. Only a question or a hook holds.
- The answer is never "always", which would end the questions.
- What was not held is marked, and `turn_watch` finds its changes for the turn as a whole.
- None of the agent's settings changes, but for the trust that the user gives with `/trust-hook`.
"""
