"""The question about a project's settings, asked before they can shape anything."""

import asyncio
import sys
import termios
from contextlib import suppress

from agentrepl.drawing.appearance import Appearance
from agentrepl.render.blocks import Code, Text
from agentrepl.render.clean import reveal
from agentrepl.ui.questions import ALLOW, REFUSE, Note, Question, Tone

_WARNING = "They can allow commands, and name the server that gets your key."
_OTHERWISE = "Until then, only their looks and their ask and deny rules apply."


def ask_trust(path: str, text: str, appearance: Appearance) -> bool:
    if appearance.settings.ui.layout == "plain":
        return _ask_on_a_line(path, text)
    from agentrepl.ui.lone_dialog import ask_alone

    question = Question(
        "Trust This Project's Settings?",
        path,
        [Text(path, "class:strong"), Code(text, "toml")],
        {ALLOW: "trust them", REFUSE: "not now"},
        notes=[Note(_WARNING, Tone.WARNING), Note(_OTHERWISE)],
    )
    return asyncio.run(ask_alone(question, appearance)) == ALLOW


def _ask_on_a_line(path: str, text: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    lines = [f"  {line}" for line in reveal(text.replace("\r\n", "\n")).splitlines()]
    print(f"This project has settings, in {reveal(path)}:", *lines, _WARNING, _OTHERWISE, sep="\n")
    with suppress(termios.error):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed ahead is no answer
    try:
        return input("Trust them? (y/n) ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
