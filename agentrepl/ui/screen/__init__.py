"""This package is the full-screen and inline front end. Events come in, and prompts go out.

Start at `run.run_screen`. A `Window` owns the terminal, the keyboard and the order of the tabs. A
`Tab` owns one conversation's transcript, focus, panes, dialog and draft. `layout` draws the tab
that is shown, beneath `tab_line`. `TabSet` opens and closes tabs. For each, a `SessionLoader` gets
the session from a `SessionSource` after the first frame, and again after `/clear`, `/resume`,
`/delete` or a rewind. `TabController` then binds its keys and commands.

What must stay true:
- It knows an agent only as a `Session`, and the viewer's `LogSession` is one too.
- While a session loads no key is lost or reordered, and letters show at once.
- Nothing blocks the event loop: long work goes to a thread, or through `Slicer`.
- A conversation's tasks and callbacks belong to its tab, and end with it. Only the tab that is
  shown gets keys or has a question open.
- However it ends, the terminal is given back as it was found.
"""
