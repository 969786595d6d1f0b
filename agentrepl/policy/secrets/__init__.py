"""Keeps secrets out of what calls give to the model and the log.

A call that was admitted comes in, and a `Redactor` for its output goes out. Start with `registry`,
which works out what to withhold: `guarded_files` finds the files that may not be read unasked, on
disk and in git's history, and `values` picks the secrets out of those and the environment.
`redactor` then replaces them as the output streams. `copied_log` does the same for the log of
another agent.

What the user or a rule allowed a call to read is not withheld from it. A secret has one marker
throughout a conversation, and a marker does not confirm a guess.
"""
