"""Decides whether a call may start, from the policy, the hooks and the user's answer.

Start at `gate`. It has a `proposal` judged (`judgement`) under the `live_policy`, and asks the
`Approver` if it must. A question about a command offers a `command_preview`, and the edits of one
response are asked about together as an `edit_batch`.

What must stay true: `Gate` judges again after every wait, and every decision is audited.
"""
