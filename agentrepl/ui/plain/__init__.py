"""The plain layout: a conversation in lines of text, for screen readers, dumb terminals and pipes.

Lines come in from a terminal or a pipe (`stdio`). `run` takes each as the reply to an open question
(`console`), as a command or as a prompt. Events go to the `narrator`, which says each thing once,
when it is whole: `rows` describes calls, and `prose` strips markdown. `viewer` prints a log, and
`picker` offers conversations by number.

Start with `run`. These must stay true:

- Output is only ever appended, and nothing here imports prompt_toolkit.
- Outside text is cleaned and indented, so that it cannot pass for a line of ours.
- At a terminal, only a line that was begun after a question can answer it.
"""
