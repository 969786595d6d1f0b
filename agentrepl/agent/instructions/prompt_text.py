"""How instructions are put to the model, and how a request shows which ones it has.

The request is the record, so a compaction, a resume, a rewind and a subagent need no other.
"""

import hashlib
import json
import re
from collections.abc import Mapping

from agentrepl.core.text import scrub
from agentrepl.model.protocol import ModelRequest

OPENING = """\
[Standing instructions from the user and the project. Follow them. A file in a subfolder applies \
there, and wins over a more general one. Each replaces any earlier version of itself.]"""
GONE = "These no longer apply."

_HEAD = re.compile(r'^<instructions from=("(?:[^"\\\n]|\\["\\])*") version="(\w+)">$', re.MULTILINE)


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


def versions_in(request: ModelRequest) -> dict[str, str]:
    """The latest that the model has of each source."""
    notes = (
        block["text"]
        for message in request.messages
        if message.role == "user"
        for block in message.blocks
        if block["type"] == "text" and block["text"].startswith(OPENING)
    )
    return {
        json.loads(source): told
        for text in (request.system.partition(OPENING)[2], *notes)
        for source, told in _HEAD.findall(text)
    }
