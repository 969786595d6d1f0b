"""This package draws each entry of a transcript as a `Page` of lines at one width.

A front end asks `outline.Outline` which entries are visible and how far each is unfolded, and gives
that `PageSpec` to `page_cache.PageCache`, which returns the page. Start with those two modules.

- `page` defines a page: several sheets under each other, each behind its margin.
- `call_rows` builds a call's page from its `View`, and `headers` fits its first line.
- `failure_lines` fits the failures of a check beneath it.
- `source_text` gives the text that copying and searching see.
- `status_report` lists where things stand, for `/status`.
- `appearance` bundles the user's settings, formatters and theme.

Nothing here knows the conversation's total height or formats an entry that is not shown. A page is
cached until its entry's `version` or its spec changes.
"""
