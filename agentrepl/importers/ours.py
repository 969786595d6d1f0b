"""Our own logs, whose lines are events already."""

from functools import partial
from pathlib import Path

from attrs import evolve

from agentrepl.calls import Json
from agentrepl.events import CallAmended, CallFinished, Event, TurnEnded
from agentrepl.importers.limits import Unreadable
from agentrepl.importers.recorder import Format, Recorder
from agentrepl.store import lines
from agentrepl.store.codec import BadRecord, UnknownEvent
from agentrepl.store.listing import OURS
from agentrepl.store.outputs import outputs_folder


def _recognises(record: Json) -> bool:
    """An event will do where the header is missing, as after `tail`."""
    try:
        return lines.is_header(record) or lines.as_event(record).seq > 0
    except lines.NewerFormat as error:
        raise Unreadable(str(error)) from error
    except BadRecord:
        return False


def _take(recorder: Recorder, record: Json) -> None:
    if lines.is_header(record):
        return
    try:
        event = lines.as_event(record)
    except UnknownEvent:
        recorder.skip()
    except BadRecord:
        recorder.ledger.damaged += 1
    else:
        recorder.time = event.time
        recorder.keep(_for_reading(event))


def _for_reading(event: Event) -> Event:
    match event:
        case TurnEnded() if event.unsent:
            return evolve(event, unsent=())  # a reader has no draft to take them back into
        case CallFinished() | CallAmended() if file := event.result.output_file:
            # A log may be someone else's, and must not put any file of this user's into an export.
            if Path(file).parent != outputs_folder():
                return evolve(event, result=evolve(event.result, output_file=None))
    return event


FORMAT = Format(OURS, _recognises, lambda recorder: partial(_take, recorder))
