"""This package lays blocks of content out as styled lines of a given width.

A block (`blocks`) goes into `layout.lay_out`, and a `Sheet` (`sheet`) comes out: a sequence of
parts, each about one source line, which is formatted only when it is asked for. Start with those
three modules. `diff` and `markdown` hold the two larger sheets.

- `fragments` defines a styled line, and `cells` measures, cuts and wraps one.
- `clean` and `escapes` make outside text safe to draw, and `highlight` colours code.
- `themes` and `glyphs` say which colours and marks are drawn.

A block's text is raw, whereas a sheet's lines are free of control characters and fit the width.
Width is counted in terminal cells, never with `len`. A style names a role, and a theme colours it.
"""
