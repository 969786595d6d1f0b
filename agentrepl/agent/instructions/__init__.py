"""Loads what the user has written for the model: `AGENTS.md`, custom commands and skills.

Markdown files come in. Text for the system prompt, notes for the model and the attachments of a
`/command` go out. Start at `library`, which is one conversation's view of them. `agents_md` and
`commands` find the files, `sources` reads one, and `library` words them for the model.

What must stay true:
- Every file is read through `SourceReader.read`, off the event loop.
- A project's file cannot lead outside its repository, to a secret, or to a path that a rule guards.
- What the model has been told is known from the history's versions, and is kept nowhere else.
"""
