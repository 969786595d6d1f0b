"""Holds the tools that search: glob and list_dir for names, and grep for text.

Start with `grep`. It picks the files itself, has `ripgrep` count their matches, and then fetches
the lines of one page. Where there is no `rg`, or it refuses the pattern, `fallback_rg` answers in
its place. `selection` finds the files of a type, and those that git tracks though it ignores them.

Results come in path order and are bounded. Our own ignore rules choose the files, so both matchers
search the same ones. A file that the user's permissions do not cover is counted, and never shown.
"""
