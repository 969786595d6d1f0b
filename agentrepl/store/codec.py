"""This module converts events to JSON objects, and back.

The attrs classes say what there is to store, so a new field needs nothing here, and a new event
needs only its name. A field at its default is left out, and one that this version does not know is
passed over.
"""

from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import attrs

from agentrepl.core import events
from agentrepl.core.blocks import ContentBlock, parse_block
from agentrepl.core.events import Event
from agentrepl.core.json_data import Json
from agentrepl.store.upgrades import upgraded

_Convert = Callable[[Any], Any]
_LARGEST = 10**15

# The stored `type` of each durable event. These are part of the format, whatever a class is called.
_NAMES: dict[type, str] = {
    events.ConversationStarted: "conversation_started",
    events.PromptSent: "prompt_sent",
    events.UserRan: "user_ran",
    events.PromptWithdrawn: "prompt_withdrawn",
    events.ModelTold: "model_told",
    events.ThinkingDropped: "thinking_dropped",
    events.MediaDropped: "media_dropped",
    events.ResultsLeftOut: "results_left_out",
    events.ResultsPutBack: "results_put_back",
    events.ContextEdited: "context_edited",
    events.ResultsClipped: "results_clipped",
    events.ResponseFinished: "response_finished",
    events.CallRevised: "call_revised",
    events.CallStarted: "call_started",
    events.SnapshotSaved: "snapshot_saved",
    events.ModeChanged: "mode_changed",
    events.ModelChanged: "model_changed",
    events.EffortChanged: "effort_changed",
    events.CallFinished: "call_finished",
    events.CallAmended: "call_amended",
    events.FilesRestored: "files_restored",
    events.Noticed: "noticed",
    events.Compacted: "compacted",
    events.AgentAttached: "agent_attached",
    events.UsageReported: "usage_reported",
    events.Renamed: "renamed",
    events.ViewChanged: "view_changed",
    events.TurnEnded: "turn_ended",
    events.UnsentDropped: "unsent_dropped",
}
_KINDS = {name: kind for kind, name in _NAMES.items()}


class BadRecord(ValueError):
    """Signals that a record is not an event, or that a field has the wrong shape."""


class UnknownEvent(BadRecord):
    """Signals an event of an unknown type, which a later version may have written."""


def encode(event: Event) -> dict[str, Any]:
    """Return a durable event as a record. The JSON of its blocks is shared, not copied."""
    return {"type": _NAMES[type(event)], **_fields(event)}


def decode(record: Json) -> Event:
    """Return the event that a record holds, or raise `BadRecord`."""
    try:
        name = record["type"]
        if name in _KINDS:
            event: Event = _class_reader(_KINDS[name])(record)
            return upgraded(event)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise BadRecord(f"{type(error).__name__}: {error}") from error
    raise UnknownEvent(name)


def _fields(value: object) -> dict[str, Any]:
    return {
        name: _plain(held)
        for name, default in _defaults(type(value))  # type: ignore[arg-type]  # types are hashable
        if (held := getattr(value, name)) != default
    }


@cache
def _defaults(kind: type) -> list[tuple[str, object]]:
    return [
        (
            field.name,
            field.default.factory() if hasattr(field.default, "factory") else field.default,
        )
        for field in attrs.fields(kind)
    ]


def _plain(value: object) -> object:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, ContentBlock):
        return value.data
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    return _fields(value) if hasattr(value, "__attrs_attrs__") else value


@cache
def _class_reader(kind: type) -> _Convert:
    hints = {field.name: field.type for field in attrs.fields(kind)}
    readers = {name: _reader(hint) for name, hint in hints.items()}
    # Most fields need only a look at their type, which is cheaper than a call for each.
    ready = {
        name: each
        for name, hint in hints.items()
        for each in (get_args(hint) if get_origin(hint) is UnionType else (hint,))
        if each in (str, int, float, bool)
    }.get

    def read(record: Json) -> object:
        values = {}
        for name, value in record.items():
            held = type(value)
            if held is ready(name) and (held is str or -_LARGEST < value < _LARGEST):
                values[name] = value
            elif name in readers:
                values[name] = readers[name](value)
        return kind(**values)

    return read


def _reader(hint: Any) -> _Convert:
    origin, inner = get_origin(hint), get_args(hint)
    if origin is UnionType:
        (other,) = (_reader(each) for each in inner if each is not NoneType)
        return lambda value: None if value is None else other(value)
    if origin is tuple:
        item, as_list = _reader(inner[0]), _checker(list)
        if inner[-1] is not ...:
            return lambda value: tuple(item(x) for x, _ in zip(as_list(value), inner, strict=True))
        return lambda value: tuple(map(item, as_list(value)))
    if origin is Mapping:
        as_dict = _checker(dict)
        if inner[1] is Any:
            return as_dict
        member = _reader(inner[1])
        return lambda value: {key: member(each) for key, each in as_dict(value).items()}
    if hint is ContentBlock:
        return parse_block
    if attrs.has(hint):
        return lambda record: _class_reader(hint)(record)  # most logs have few of these kinds
    if issubclass(hint, Enum):
        members = {member.value: member for member in hint}
        return members.__getitem__
    return {int: _whole, float: _number}.get(hint) or _checker(hint)


def _number(value: Any) -> Any:
    if type(value) not in (int, float) or not -_LARGEST < value < _LARGEST:
        raise TypeError("expected a number that can be shown")
    return value


def _whole(value: Any) -> int:
    """Return a number as an int. A program that rewrites JSON may spell 12 as 12.0."""
    if _number(value) % 1:
        raise TypeError("expected a whole number")
    return int(value)


def _checker(*kinds: type) -> _Convert:
    def check(value: object) -> object:
        if not isinstance(value, kinds):
            raise TypeError(f"expected {kinds[0].__name__}, not {type(value).__name__}")
        return value

    return check
