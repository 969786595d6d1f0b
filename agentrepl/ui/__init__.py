"""The interactive front ends: they show a `Session`'s events, and send it what the user types.

They know an agent only as a `Session`, and import nothing but `core`, `view` and `store`.

- `screen` is the prompt_toolkit application, full-screen or inline.
- `plain` is the same conversation in lines of text, for screen readers, dumb terminals and pipes.
- `commands` holds the `/commands`, and the router that tells them from prompts and `!commands`.
- `questions` describes what each dialog asks, and `quit_keys` decides what Ctrl-C does.
- `source` is how a front end gets its session, and the next one after `/clear` or `/resume`.

All but `screen` and `plain` serve both layouts. Start with `plain/run.py`, the smaller front end.
A command or a key is offered only if the session has its capability. Nothing here may block the
event loop, and the first frame must not wait for the agent's code.
"""
