"""Words standing instructions for the model, and gives each text a version.

The events that carry the words carry the versions too, so the history says which ones the model
has. A compaction, a resume, a rewind and a subagent need no other record.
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
    """Return a source's name in a form that a request and a log keep unchanged."""
    return re.sub(r"[\x00-\x1f]", "?", scrub(source))


def format_instructions(texts: Mapping[str, str]) -> str:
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
    return ModelTold(
        format_instructions(texts), NoteKind.INSTRUCTIONS, instructions=versions(texts)
    )
