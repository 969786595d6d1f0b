"""This package lays markdown out, cheaply even when it is very long or still arriving.

`lay_out` makes a `chunks.ChunkedSheet`, which is the only way in for a block. Read in this order:

- `document` parses the source into a row for each shown line, resuming where it is settled.
- `sheet` draws those rows, with `inline` for the markup in a paragraph and `table` for columns.
- `literals` keeps paths, products and globs from being read as markup.
- `chunks` cuts long text that came at once into pieces, which are parsed when they are looked at.

Text must look the same whether it streamed in, came whole or was cut into chunks. Appending to it
must not cost more as it grows. markdown-it is imported on first use, which plain paragraphs never
cause, so the first frame does not wait for it.
"""
