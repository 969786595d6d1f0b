"""This package is `agentrepl acp`: our agent for an editor, over the Agent Client Protocol.

Start at `server`, which answers the requests on stdin and opens a `conversation` for each of the
editor's sessions. `prompts` reads what the editor sends. `reporter` turns events into updates, with
`content` for how a call looks. `console` puts questions and the slash commands' output to the
editor, and `choices` holds its menus of modes and models.

What must stay true:
- Stdout carries the protocol alone, and no child process can read the editor's messages.
- Nothing depends on the process's own folder: each conversation has its settings and its trust.
- Trust is never asked for here, since an editor may say yes to every question by itself.
- Whatever is not a clear yes is a refusal.
"""
