"""This package shows the transcript on the screen, and lets the user move through it.

`viewport` picks the lines that are in sight from the pages of `view.rows`, and `transcript_area`
lays the cursor, matches and scrollbar over them. Start with `viewport`.

- `browser` has the keys that move, fold, filter and select; `row_keys` has those that act.
- `finder` searches the whole transcript, and `matches` finds and marks matches on one page.
- `clipboard` copies, and `view_state` saves folds and pins in the log.

The viewport never knows the transcript's total height, and new events never move the line under the
cursor unless it follows the end. Long work, such as a search, is done in slices between keys.
"""
