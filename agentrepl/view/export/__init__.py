"""This package writes a conversation out as markdown, HTML, JSON or plain text.

`document.snapshot` copies a transcript on the event loop. `formats.export` then turns that
`ExportDocument` into bytes, in a thread. Start with those two modules.

Each format is a module with `write(document) -> str`, named in `formats.FORMATS` and imported on
first use: `markdown`, `html.page`, `json` and `text`.

Secrets are masked before anything can cut or colour them, unless the user turns that off. Text from
a model or a tool must never become live HTML or a control character in the file. The JSON's fields
are a released format.
"""
