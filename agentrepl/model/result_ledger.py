"""Keeps each call's result whole, and decides what a request holds in its place."""

from collections.abc import Iterable, Iterator

from agentrepl.core.blocks import (
    ContentBlock,
    MediaBlock,
    TextBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserOutputBlock,
)
from agentrepl.core.calls import Result, Status
from agentrepl.core.events import ResultsLeftOut
from agentrepl.core.text import clip, scrub
from agentrepl.model.request import Message

_LEFT_OUT = "[The user left this result out of your context.]"
_CLEARED = "[This old result was cleared to save room. Look again if you need what it said.]"
_SOURCE_GONE = "[This referred to a result that you no longer have. Call again if you need it.]"


class ResultLedger:
    """Records one history's calls and results, and which of those are left out or clipped.

    A choice to leave one out changes no block until `settle`. Both that and `keep_only` replace
    what they change, so a shallow copy can try them out.
    """

    def __init__(self) -> None:
        self.calls: dict[str, ToolUseBlock] = {}  # all of the model's, summarised or not
        self.results: dict[str, Result] = {}  # of those, and of the user's own commands
        self.held: set[str] = set()  # the results that no summary has replaced
        self.left_out: dict[str, str] = {}  # as chosen so far, with the line that stands in
        self.restored: set[str] = set()  # by the user, so they are not cleared again
        self.most_characters: dict[str, int] = {}  # of those that were clipped
        self._settled: dict[str, str] = {}  # `left_out` as the blocks have it

    @property
    def unsettled(self) -> set[str]:
        """Return the calls that were left out or put back since `settle`."""
        return self.left_out.keys() ^ self._settled.keys()

    def add(self, call_id: str, result: Result) -> None:
        self.results[call_id] = result
        self.held.add(call_id)

    def succeeded(self, *tools: str) -> list[ToolUseBlock]:
        """Return the calls of these tools that succeeded, oldest first."""
        calls = (call for call in self.calls.values() if call.name in tools)
        finished = (call for call in calls if call.id in self.results)
        return [call for call in finished if self.results[call.id].status is Status.SUCCEEDED]

    def leave_out(self, event: ResultsLeftOut) -> None:
        line = _CLEARED if event.is_automatic else _LEFT_OUT
        for call_id in self.held.intersection(event.call_ids):
            self.left_out[call_id] = self._settled.get(call_id, line)

    def put_back(self, call_ids: Iterable[str]) -> None:
        for call_id in self.held.intersection(call_ids):
            self.left_out.pop(call_id, None)
            self.restored.add(call_id)

    def settle(self) -> set[str]:
        """Put the choices into effect, and return the calls whose blocks change by that."""
        before = {call_id: self.stand_in(call_id) for call_id in self.held}
        self._settled = dict(self.left_out)
        return {call_id for call_id, line in before.items() if self.stand_in(call_id) != line}

    def keep_only(self, call_ids: Iterable[str]) -> set[str]:
        """Note that a summary has replaced all others. Return those that have a stand-in now."""
        self.held = self.held.intersection(call_ids)
        return set(filter(self.stand_in, self.held))

    def stand_in(self, call_id: str) -> str:
        """Return the line that is sent in a result's place, or "" if the result itself is."""
        if line := self._settled.get(call_id):
            return line
        source = result.refers_to if (result := self.results.get(call_id)) else ""
        is_stranded = source and (source in self._settled or source not in self.held)
        return _SOURCE_GONE if is_stranded else ""

    def block(self, call_id: str, result: Result) -> ContentBlock:
        """Return the block that a request holds for this result."""
        return self._block(call_id, result, self.stand_in(call_id))

    def sizes(self) -> dict[str, int]:
        """Return the bytes that each result takes when it is not left out."""
        blocks = (self._block(call_id, self.results[call_id], "") for call_id in self.held)
        return {block.answered_id: Message("", (block,)).size for block in blocks}

    def _block(self, call_id: str, result: Result, line: str) -> ContentBlock:
        text = line or text_of(result)
        if most := self.most_characters.get(call_id):
            text = clip(text, most)
        if call_id not in self.calls:
            return UserOutputBlock(call_id, text)
        is_error = result.status is not Status.SUCCEEDED
        if is_error or line or not result.media:
            return ToolResultBlock(call_id, text, is_error=is_error)
        return ToolResultBlock(call_id, [TextBlock.of(text), *map(MediaBlock, result.media)])

    def rewritten(self, message: Message, call_ids: set[str]) -> Message:
        """Return a message with these calls' blocks made anew, or itself if it has none of them."""
        if call_ids.isdisjoint(block.answered_id for block in message.blocks):
            return message
        blocks = (
            self.block(id_, self.results[id_]) if (id_ := block.answered_id) in call_ids else block
            for block in message.blocks
        )
        return Message(message.role, tuple(blocks))


def text_of(result: Result) -> str:
    """Return the text that the model is sent for a whole result."""
    return scrub(result.text if result.text.strip() else result.error.strip() or "(no output)")


def results_in(messages: Iterable[Message]) -> Iterator[ToolResultBlock | UserOutputBlock]:
    for message in messages:
        for block in message.blocks:
            if isinstance(block, ToolResultBlock | UserOutputBlock):
                yield block
