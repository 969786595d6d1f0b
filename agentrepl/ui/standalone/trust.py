"""The question about a project's settings, asked before they can shape anything."""

import sys

from agentrepl.drawing.appearance import Appearance
from agentrepl.line_question import agrees
from agentrepl.questions.question import ALLOW, REFUSE, Note, Question, Tone
from agentrepl.records import frozen
from agentrepl.render.blocks import Code, Text
from agentrepl.render.clean import reveal
from agentrepl.streams import is_terminal
from agentrepl.terminal_loop import run_at_terminal


@frozen
class Matter:
    """What a file holds, and what trusting it means."""

    title: str
    noun: str
    language: str
    warning: str
    otherwise: str


SETTINGS = Matter(
    "Trust This Project's Settings?",
    "settings",
    "toml",
    "They can allow and run commands, and name the server that gets your key.",
    "Until then, only their looks and their ask and deny rules apply.",
)
SERVERS = Matter(
    "Trust This Project's MCP Servers?",
    "MCP servers",
    "json",
    "They start at once, unsandboxed, and can be sent your environment's variables.",
    "Until then, none of them is used.",
)


def ask_trust(path: str, text: str, appearance: Appearance, matter: Matter = SETTINGS) -> bool:
    if appearance.settings.ui.layout == "plain":
        return _ask_on_a_line(path, text, matter)
    from agentrepl.ui.standalone.dialog import ask_alone

    question = Question(
        matter.title,
        path,
        [Text(path, "class:strong"), Code(text, matter.language)],
        {ALLOW: "trust them", REFUSE: "not now"},
        notes=[Note(matter.warning, Tone.WARNING), Note(matter.otherwise)],
    )
    return run_at_terminal(ask_alone(question, appearance)) == ALLOW


def _ask_on_a_line(path: str, text: str, matter: Matter) -> bool:
    if not is_terminal(sys.stdin):
        return False
    lines = [f"  {line}" for line in reveal(text.replace("\r\n", "\n")).splitlines()]
    heading = f"This project has {matter.noun}, in {reveal(path)}:"
    print(heading, *lines, matter.warning, matter.otherwise, sep="\n")
    return agrees("Trust them?")
