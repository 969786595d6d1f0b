"""Holds the tools that read and change files: read, write, edit and multi_edit.

`read` gives a page of text, and hands other kinds of file to `images`, `pdfs` and `notebooks`.
`edit` works a change out as a `PendingEdit`, which the user can be shown and which is then saved;
`replacement` finds the text to replace, and `syntax` checks the result. `excerpts` quotes lines for
the model, and `paths` words the errors about names. Start with `read`, then `edit`.

No text is replaced that the model has neither read nor quoted: `known_files` tracks what it has
read. What the user is shown is what is written, and an edit keeps the encoding, the line ends and
every byte that it does not touch.
"""
