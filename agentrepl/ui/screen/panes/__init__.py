"""This package shows things beside the transcript, or in its place.

`pane.Pane` is a full-screen pager. It is given a `Content`, which makes a page for any width, and
adds scrolling, search and selection. Start there. These supply its content:

- `reader` shows one item of the transcript in full.
- `review` shows the net changes to files, to revert or comment on. `review_page` lays it out,
  and `review_comments` keeps the comments.
- `status` shows where things stand: checks, failures, jobs and todos.
- `context` shows what fills the model's window, and leaves results out of it.
- `help` lists the keys and commands, and `job_watch` follows a background command.

`side` is the side pane, which holds pinned items.

A place in a page is a part and a row within it, never a line number from the top, so nothing off
screen has to be laid out.
"""
