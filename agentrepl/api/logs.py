"""A log of any agent, in the vocabulary of scripts."""

import os
from pathlib import Path

from agentrepl.headless.translation import call_event
from agentrepl.headless.vocabulary import CallEvent, TextEvent
from agentrepl.importers import reading
from agentrepl.transcript.items import Answer, Notice, Prompt, Row, with_nested
from agentrepl.transcript.transcript import Transcript


def load(path: str | os.PathLike[str]) -> list[TextEvent | CallEvent]:
    """Read any file that `agentrepl view` opens. Raises `ValueError` if it cannot."""
    try:
        events = reading.load(Path(path).expanduser())
    except reading.BadLog as error:
        raise ValueError(str(error)) from error
    transcript = Transcript(folds_to_line=lambda _: False)
    for event in events:
        transcript.apply(event)
    loaded: list[TextEvent | CallEvent] = []
    for item in with_nested(transcript.items):
        parent = item.parent.call.id if item.parent else None
        match item:
            case Row():
                loaded.append(call_event(item.call, parent))
            case Prompt():
                loaded.append(TextEvent("prompt", item.text, parent))
            case Answer():
                loaded.append(TextEvent("answer", item.text, parent))
            case Notice():
                loaded.append(TextEvent("notice", item.line, parent))
    return loaded
