"""This package exports a conversation as one HTML file that needs nothing from the network.

`page.write` takes a `ExportDocument` and returns the page, with `page.css` and `page.js` inside it.
Start there. It uses `blocks` for each block's HTML, and for the CSS classes that stand for the
terminal's styles.

All outside text goes through `blocks.escape`, and only web and mail addresses become links. The
page's content security policy admits its own style sheet and script alone, by their hashes, so no
element may have a `style` attribute or an inline handler.
"""
