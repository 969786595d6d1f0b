"""How instructions are put to the model, and how a request shows which ones it has.

The request is the record, so a compaction, a resume, a rewind and a subagent need no other.
"""

import hashlib
import json
import re
from collections.abc import Mapping

from agentrepl.core.events import ModelTold, NoteKind
from agentrepl.core.text import scrub

OPENING = """\
[Standing instructions from the user and the project. Follow them. A file in a subfolder applies \
there, and wins over a more general one. Each replaces any earlier version of itself.]"""
GONE = "These no longer apply."


def version(text: str) -> str:
    return hashlib.sha256(scrub(text).encode()).hexdigest()[:8]


def label(source: str) -> str:
    """As it reads back from a request."""
    return re.sub(r"[\x00-\x1f]", "?", scrub(source))


def worded(texts: Mapping[str, str]) -> str:
    sections = (
        f'<instructions from={json.dumps(source, ensure_ascii=False)} version="{version(text)}">\n'
        f"{text}\n</instructions>"
        for source, text in texts.items()
    )
    return "\n\n".join([OPENING, *sections]) if texts else ""


def versions(texts: Mapping[str, str]) -> dict[str, str]:
    return {source: version(text) for source, text in texts.items()}


def note(texts: Mapping[str, str]) -> ModelTold:
    """Return the note that gives the model these instructions in mid-conversation."""
    return ModelTold(worded(texts), NoteKind.INSTRUCTIONS, instructions=versions(texts))
