"""This package asks the user questions, such as whether a call may run.

An `Interview` from `ui.questions` goes into `dialog.Dialog.ask`, which queues it and returns its
outcome. Start there.

- Each tab has a dialog, and `queue` puts the questions of all of them in one line.
- `box` draws one question in its frame, and `body` fits the content and marks where it is cut.
- `keys` says what keys and pastes do, and `guard` decides whether a letter counts as an answer.

A key that was meant for something else must never answer, and neither must a paste. So a question
stays parked while the user types or browses, and ignores keys just after it opens by itself. What
is to be approved is drawn strictly, with no character hidden.
"""
