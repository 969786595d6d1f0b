"""This module asks, in one question, whether to trust the settings files that wait for it."""

import sys
from collections.abc import Sequence
from enum import Enum

from agentrepl.core.frozen import frozen
from agentrepl.core.runtime.event_loop import run_at_terminal
from agentrepl.core.runtime.streams import ask_yes_no, is_terminal
from agentrepl.ui.questions.question import ALLOW, REFUSE, Note, Question, Tone
from agentrepl.ui.screen.standalone.app import ask_alone
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.text.blocks import Block, Code, Text
from agentrepl.view.text.clean import reveal

# Its path, its key in `WORDINGS`, the text to show, and a count of what it grants or "".
ShownFile = tuple[str, str, str, str]


class TrustAnswer(Enum):
    YES = ALLOW
    NOT_NOW = REFUSE
    NEVER = "d"  # for files of Claude Code's, which may be there for that program alone


@frozen
class TrustWording:
    """Holds the words that say what a kind of file is, and what trusting it means."""

    title: str
    heading: str  # before its path, on a plain line
    language: str
    warning: str
    otherwise: str


WORDINGS = {
    "settings": TrustWording(
        "Trust This Project's Settings?",
        "This project has settings",
        "toml",
        "They can allow and run commands, and name the server that gets your key.",
        "Until then, only their looks and their ask and deny rules apply.",
    ),
    "servers": TrustWording(
        "Trust This Project's MCP Servers?",
        "This project has MCP servers",
        "json",
        "They start at once, unsandboxed, and can be sent your environment's variables.",
        "Until then, none of them is used.",
    ),
    "claude": TrustWording(
        "Trust These Claude Code Settings?",
        "Claude Code has settings",
        "",
        "They can allow and run commands, and change what commands do and connect to.",
        "Until then, only their ask and deny rules apply.",
    ),
    "commands": TrustWording(
        "Trust These Commands' Tools?",
        "Commands and skills have allowed-tools",
        "",
        "In a turn that you begin with one of these commands, its tools run unasked.",
        "Until then, the commands work and their calls ask as usual.",
    ),
}
_SEVERAL = TrustWording(
    "Trust These Settings?",
    "",
    "",
    "They can allow and run commands unsandboxed, and send your keys and variables elsewhere.",
    "Until then, they allow and run nothing. Their ask and deny rules apply.",
)


def ask_trust(files: Sequence[ShownFile], appearance: Appearance) -> TrustAnswer:
    """Show the files, and return the answer for all of them."""
    kinds = {kind for _, kind, *_ in files}
    wording = WORDINGS[files[0][1]] if len(kinds) == 1 else _SEVERAL
    if appearance.settings.ui.layout == "plain":
        return TrustAnswer.YES if _ask_on_a_line(files, wording) else TrustAnswer.NOT_NOW
    blocks: list[Block] = []
    for path, kind, text, _ in files:
        blocks += (
            Text("\n" * bool(blocks) + path, "class:strong"),
            Code(text, WORDINGS[kind].language),
        )
    choices = {ALLOW: "trust them", REFUSE: "not now"}
    if "settings" not in kinds:
        choices[TrustAnswer.NEVER.value] = "don't ask again"
    notes = [Note(wording.warning, Tone.WARNING), Note(wording.otherwise)]
    if len(files) > 1:  # some may be out of sight
        names = ", ".join(
            path.rpartition("/")[2] + f" ({counts})" * bool(counts) for path, _, _, counts in files
        )
        notes.insert(0, Note(f"{len(files)} files: {names}"))
    question = Question(wording.title, files[0][0], blocks, choices, notes=notes)
    return TrustAnswer(run_at_terminal(ask_alone(question, appearance)) or REFUSE)


def _ask_on_a_line(files: Sequence[ShownFile], wording: TrustWording) -> bool:
    if not is_terminal(sys.stdin):
        return False
    for path, kind, text, _ in files:
        lines = [f"  {line}" for line in reveal(text.replace("\r\n", "\n")).splitlines()]
        print(f"{WORDINGS[kind].heading}, in {reveal(path)}:", *lines, sep="\n")
    print(wording.warning, wording.otherwise, sep="\n")
    return ask_yes_no("Trust them?")
