"""This package holds the material of `agentrepl demo`, which `cli/commands/demo.py` runs.

`project.py` makes a scratch project with a real bug. `story.py` is the scripted model: messages
go in, and the next reply comes out. Start reading at `story.next_reply`.

The tools, the policy and undo are the real ones, so the user may refuse or interrupt any call.
The script therefore claims only what the results show. Nothing of the demo outlasts it.
"""
