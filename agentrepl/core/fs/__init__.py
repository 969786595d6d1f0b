"""Handles the files that the tools, undo, the store and the policy all work on.

- `workspace` resolves the names that the model gives. Start there. `folders` says where our own
  files go.
- `encodings` turns bytes into text and back, and `diffs` compares texts.
- `walk` goes through a folder, and skips what `ignore_rules` hide.
- `repository` finds git's folders, and `worktrees` records those that we made.
- `atomic` is the one way to replace a file, and `locks` the one way to lock one.
- `nameless` opens a file for a child process to read or write.

Whatever touches the disk blocks, so call it in a thread. A path is resolved before it is judged or
written. A failed write leaves the file as it was, and no read opens a FIFO or a device.
"""
