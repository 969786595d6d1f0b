"""This package is the inline layout, which prints the conversation into the terminal's scrollback.

For each frame, `printer.Printer` says which lines of the transcript have become final and which are
still live. `layout` prints the former for good, and repaints the latter with the footer beneath
them. Start with `layout.Inline.draw`.

Browsing and panes switch to the full layout, on the alternate screen.

A printed line cannot be taken back. So each is handed out once, and only when later events should
not change it. If one does after all, as an undo or a discarded response can, a new line says so.
"""
