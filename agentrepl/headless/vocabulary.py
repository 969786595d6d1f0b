"""What scripts are told, as JSON and in Python. Its fields are kept for ever.

It is apart from the agent's own events, so that those are free to change.
"""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import asdict, field

from agentrepl.records import frozen

VERSION = 1

Ending = Literal["done", "failed", "interrupted", "max_turns", "max_cost"]


@frozen
class TextEvent:
    type: Literal["prompt", "answer", "notice"]
    text: str
    parent: str | None = None  # the id of the call that runs this subagent


@frozen(kw_only=True)
class CallEvent:
    type: Literal["call"] = field(default="call", init=False)
    id: str
    name: str
    arguments: Mapping[str, Any]
    status: str
    output: str = ""
    error: str | None = None
    exit_code: int | None = None
    parent: str | None = None


@frozen(kw_only=True)
class ResultEvent:
    type: Literal["result"] = field(default="result", init=False)
    status: Ending
    text: str = ""
    error: str | None = None
    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None


Event = TextEvent | CallEvent | ResultEvent


def as_json(event: Event) -> dict[str, object]:
    """As in an export, an item leaves out what it lacks. A result has every field."""
    fields = asdict(event, recurse=False)
    if isinstance(event, ResultEvent):
        return fields
    return {name: value for name, value in fields.items() if value is not None}
