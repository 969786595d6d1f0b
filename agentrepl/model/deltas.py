"""Defines the pieces in which every model streams a response, whatever its wire format.

`ResponseStarted` comes first and `ResponseEnded` last; a stream without the latter was cut short.
Blocks may overlap, so each delta names its block by an `index` that is unique in the response.
Text need not be scrubbed: a piece may end in half of a surrogate pair.
"""

from collections.abc import Callable

from agentrepl.core.blocks import ContentBlock
from agentrepl.core.events import Usage
from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import Json


@frozen
class ResponseStarted:
    response_id: str = ""  # it need not be unique
    model: str = ""  # the one that really answers, if the server says
    usage: Usage | None = None


@frozen
class BlockStarted:
    """Opens a block, which may be whole already or lack the fields that will stream."""

    index: int
    block: ContentBlock


@frozen
class TextAdded:
    """Extends a block's text or thinking, or the JSON of a call's arguments."""

    index: int
    text: str


@frozen
class SignatureAdded:
    index: int
    text: str


@frozen
class CitationAdded:
    index: int
    citation: Json


@frozen
class BlockEnded:
    index: int


@frozen
class ResponseUpdated:
    """Replaces what is known of the whole response. An empty field leaves it as it was."""

    usage: Usage | None = None  # the total so far
    stop_reason: str = ""  # a `StopReason`, or else the server's own word
    stop_details: str = ""  # why the model refused
    container: str = ""


@frozen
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
