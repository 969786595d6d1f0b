"""Describes what each dialog asks, apart from how a layout draws it.

An `Interview` is a generator: it yields a `Question`, is sent the reply, and at last returns the
outcome. The screen shows each question in its dialog, and the plain layout prints it.

Start with `question`, which has those types and the simple interviews. `approval` turns a call that
needs permission into an interview that ends in the user's answer. `preview` adds a command's
preview to that, and `edit_batch` asks about several edits at once.

An interview never waits and never draws, so its next question is ready before the next key is read.
"""
