"""This package turns a conversation's events into lines to draw, or into a file to export.

It knows no terminal and no agent, and imports only `core`. An event passes through these in order:

- `transcript` folds events into items: prompts, answers, calls and notices.
- `formatters` turns a call into a `View`: a title, a summary and blocks that know no width.
- `text` lays a block out at one width, lazily, as a `Sheet` of styled lines.
- `rows` puts a header and sheets together as a `Page`, which a front end draws.
- `export` writes the same items as markdown, HTML, JSON or plain text.

Start with `transcript/transcript.py`, then `rows/page_cache.py`. A replayed log must look like the
live conversation, and a frame must cost the same however long the conversation is.
"""
