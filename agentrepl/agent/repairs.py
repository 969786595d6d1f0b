"""Takes out of a conversation what the API refuses, which would fail every later request."""

from agentrepl.agent.conversation import Conversation
from agentrepl.events import ConversationStarted, Level, MediaDropped, Noticed, ThinkingDropped
from agentrepl.model.dropping import over_limits, refused
from agentrepl.model.protocol import (
    ContainerGone,
    MediaRejected,
    ModelRequest,
    ThinkingRejected,
    ToolRefused,
)

_NO_ROOM = "was taken out here, as a request holds only so many. Read it again if you need it"
_REFUSED = "was taken out here, because the API refused it. Do not read it again as it is"
_CONTAINER_GONE = "The files from earlier code execution have expired. It starts afresh."

Refusal = MediaRejected | ThinkingRejected | ContainerGone | ToolRefused


def drop_excess_media(conversation: Conversation) -> None:
    if positions := over_limits(conversation.history.request(), conversation.setup.window.tokens):
        conversation.emit(MediaDropped(positions, _NO_ROOM))
        notice = f"The model no longer sees the oldest {_some(positions)}: the API takes no more."
        conversation.emit(Noticed(notice))


def repair(conversation: Conversation, request: ModelRequest, error: Refusal) -> None:
    """Raises the error if the request holds nothing to blame for it."""
    match error:
        case MediaRejected() if positions := refused(request, error.blocks):
            conversation.emit(MediaDropped(positions, _REFUSED))
            which = "an " * (len(positions) == 1) + _some(positions)
            conversation.emit(Noticed(f"Going on without {which}. {error.cause}.", Level.WARNING))
        case ThinkingRejected() if conversation.history.has_thinking:
            conversation.emit(ThinkingDropped())
        case ContainerGone() if request.container:
            conversation.container = ""
            conversation.emit(Noticed(_CONTAINER_GONE, Level.WARNING))
        case ToolRefused() if any(tool.get("name") == error.tool for tool in request.tools):
            _drop_tool(conversation, request, error)
        case _:
            raise error


def _drop_tool(conversation: Conversation, request: ModelRequest, error: ToolRefused) -> None:
    conversation.setup.refused_tools.add(error.tool)
    kept = tuple(tool for tool in request.tools if tool.get("name") != error.tool)
    root = str(conversation.setup.workspace.root)
    conversation.emit(ThinkingDropped())  # its signatures cover the tools
    conversation.emit(ConversationStarted(root, request.system, kept))
    notice = (
        f"Going on without {error.tool}. {error.cause}. "
        f"To leave it out from the start, set {error.tool} = false under [api]."
    )
    conversation.emit(Noticed(notice, Level.WARNING))


def _some(positions: tuple[int, ...]) -> str:
    return "image or PDF" if len(positions) == 1 else f"{len(positions)} images or PDFs"
