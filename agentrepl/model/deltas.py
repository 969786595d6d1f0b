"""Defines the pieces in which every model streams a response, whatever its wire format.

`ResponseStarted` comes first and `ResponseEnded` last; a stream without the latter was cut short.
Blocks may overlap, so each delta names its block by a `key` that is unique in the response.
Text need not be scrubbed: a piece may end in half of a surrogate pair.

They are named tuples because the first frame waits for this module, and attrs takes 2 ms over it.
"""

from collections.abc import Callable
from typing import NamedTuple

from agentrepl.core.blocks import ContentBlock
from agentrepl.core.events import Usage
from agentrepl.core.json_data import Json


class ResponseStarted(NamedTuple):
    response_id: str = ""  # it need not be unique
    model: str = ""  # the one that really answers, if the server says
    usage: Usage | None = None


class BlockStarted(NamedTuple):
    """Opens a block, which may be whole already or lack the fields that will stream."""

    key: int
    block: ContentBlock


class TextAdded(NamedTuple):
    """Extends a block's text or thinking, or the JSON of a call's arguments."""

    key: int
    text: str


class SignatureAdded(NamedTuple):
    key: int
    text: str


class CitationAdded(NamedTuple):
    key: int
    citation: Json


class BlockEnded(NamedTuple):
    key: int


class ResponseUpdated(NamedTuple):
    """Replaces what is known of the whole response. An empty field leaves it as it was."""

    usage: Usage | None = None  # the total so far
    stop_reason: str = ""  # a `StopReason`, or else the server's own word
    stop_details: str = ""  # why the model refused
    container: str = ""
    provider_state: Json | None = None  # what the adapter needs to send this response back


class ResponseEnded:
    """Marks the response as whole."""


Delta = (
    ResponseStarted
    | BlockStarted
    | TextAdded
    | SignatureAdded
    | CitationAdded
    | BlockEnded
    | ResponseUpdated
    | ResponseEnded
)

OnDelta = Callable[[Delta], None]
