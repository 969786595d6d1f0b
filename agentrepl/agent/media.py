"""Takes images and PDFs out of a history, when they would fail every later request."""

from agentrepl.agent.conversation import Conversation
from agentrepl.events import Level, MediaDropped, Noticed
from agentrepl.model.dropping import over_limits, refused
from agentrepl.model.protocol import MediaRejected

_NO_ROOM = "was taken out here, as a request holds only so many. Read it again if you need it"
_REFUSED = "was taken out here, because the API refused it. Do not read it again as it is"


def drop_excess_media(conversation: Conversation) -> None:
    if positions := over_limits(conversation.history.request(), conversation.setup.window.tokens):
        conversation.emit(MediaDropped(positions, _NO_ROOM))
        notice = f"The model no longer sees the oldest {_some(positions)}: the API takes no more."
        conversation.emit(Noticed(notice))


def drop_refused_media(conversation: Conversation, error: MediaRejected) -> None:
    """Raises the error if there is nothing left to blame."""
    if not (positions := refused(conversation.history.request(), error.blocks)):
        raise error
    conversation.emit(MediaDropped(positions, _REFUSED))
    which = "an " * (len(positions) == 1) + _some(positions)
    conversation.emit(Noticed(f"Going on without {which}. {error.cause}.", Level.WARNING))


def _some(positions: tuple[int, ...]) -> str:
    return "image or PDF" if len(positions) == 1 else f"{len(positions)} images or PDFs"
