"""Loads what the user has written for the model: instructions, commands, skills and subagents.

Markdown files come in. Text for the system prompt, notes for the model and the attachments of a
`/command` go out. Start at `library`, which is one conversation's view of them. `agents_md`,
`rules`, `commands` and `subagents` each parse one kind of file, `sources` reads one, and `library`
words them for the model. `core/config/markdown_files` knows where they lie.

What must stay true:
- Every file that is sent is read through `SourceReader.read`, off the event loop.
- A project's file cannot lead outside its repository, to a secret, or to a path that a rule guards.
- A file allows nothing until it is trusted, and never chooses the provider.
- What the model has been told is known from the history's versions, and is kept nowhere else.
"""
