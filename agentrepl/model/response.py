"""Builds a model's deltas into the events that show them and, in the end, a whole response."""

import json
import re

from attrs import define, field

from agentrepl.core.blocks import (
    CallBlock,
    ContentBlock,
    ServerToolUseBlock,
    StopReason,
    TextBlock,
    ThinkingBlock,
    ToolUseBlock,
)
from agentrepl.core.events import (
    CallDelta,
    Event,
    ResponseFinished,
    ServerBlockArrived,
    TextDelta,
    ThinkingDelta,
    Usage,
)
from agentrepl.core.json_data import Json, nests_deeper
from agentrepl.core.text import scrub, scrub_json
from agentrepl.model import deltas
from agentrepl.model.catalog import describe
from agentrepl.model.protocol import GarbledResponse, ModelError
from agentrepl.model.request import json_bytes

_MAX_LEVELS = 100  # of arguments, which every reader of the log must be able to take
_MAX_CALLS = 1000
_NOT_IN_AN_ID = re.compile(r"[^a-zA-Z0-9_-]")


def check_call_count(count: int) -> None:
    """Raise `ModelError` if one response has too many calls, as from a model that is in a loop."""
    if count > _MAX_CALLS:
        raise ModelError(
            f"The model made over {_MAX_CALLS:,} calls in one response, so none of them was run",
            "Send your prompt again, or try another model.",
        )


class UniqueIds:
    """Keeps ids valid and unique, since some servers use the same one for every response."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def claim(self, wanted: str) -> str:
        """Return the id that is nearest to `wanted` and still free, and mark it as taken."""
        stem = unique = _NOT_IN_AN_ID.sub("_", wanted)
        suffix = len(self._taken)
        while unique in self._taken:
            suffix += 1
            unique = f"{stem}_{suffix}"
        self._taken.add(unique)
        return unique


@define
class _OpenBlock:
    position: int  # cited text takes that of the text which it continues
    block: ContentBlock  # all but its streamed text
    previous: "_OpenBlock | None"
    parts: list[str] = field(factory=list)

    def whole(self, broken_arguments: dict[str, str]) -> ContentBlock:
        """Return the block with its text, noting arguments that are not valid JSON."""
        block, streamed = self.block, scrub("".join(self.parts))
        if isinstance(block, TextBlock | ThinkingBlock):
            return block.with_text(streamed)
        if not isinstance(block, CallBlock):
            return block
        source = streamed if streamed.strip() else json.dumps(block.arguments)
        arguments = _parse_arguments(source)
        if arguments is None:
            broken_arguments[block.id] = source
        return block.with_arguments(arguments or {})


class ResponseBuilder:
    """Collects one attempt at a response. Blocks may overlap, and unknown ones are kept as is."""

    def __init__(self, model: str, ids: UniqueIds) -> None:
        self.response_id = ""  # until the first delta
        self.is_complete = False
        self.stop_reason: str = StopReason.END_TURN
        self.stop_details = ""
        self._container = ""
        self._provider_state: Json = {}
        self._model = self._asked_model = model
        self._ids = ids
        self._blocks: dict[int, _OpenBlock] = {}
        self._call_count = 0
        self._usage = Usage()

    @property
    def has_content(self) -> bool:
        return bool(self._blocks)

    def add(self, delta: deltas.Delta) -> Event | None:
        """Take in a delta, and return the event that shows it, if any. Raises `GarbledResponse`."""
        try:
            return self._add(delta)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise GarbledResponse from error

    def finish(self, stop_reason: str) -> ResponseFinished:
        """Return the response as far as it has come."""
        broken: dict[str, str] = {}
        blocks = [each.whole(broken) for each in self._blocks.values()]
        if stop_reason == StopReason.INTERRUPTED:  # the results that it cites are not sent again
            blocks = [b.without_citations() if isinstance(b, TextBlock) else b for b in blocks]
        info = describe(self._model)
        return ResponseFinished(
            self.response_id,
            tuple(blocks),
            stop_reason,
            self._model,
            self._usage,
            cost_usd=info.prices.cost_usd(self._usage) if info.prices else None,
            context_window=info.context_window,
            broken_arguments=broken,
            container=self._container,
            provider_state={} if stop_reason == StopReason.INTERRUPTED else self._provider_state,
        )

    def _add(self, delta: deltas.Delta) -> Event | None:
        if not self.response_id:
            wanted = delta.response_id if isinstance(delta, deltas.ResponseStarted) else ""
            self.response_id = self._ids.claim(wanted or "msg")
        match delta:
            case deltas.TextAdded():
                opened = self._blocks[delta.key]
                return self._extend(opened, delta.text) if delta.text else None
            case deltas.BlockStarted():
                return self._start(delta.key, delta.block)
            case deltas.SignatureAdded() | deltas.CitationAdded():
                self._annotate(self._blocks[delta.key], delta)
            case deltas.BlockEnded() if ended := self._blocks.get(delta.key):
                if isinstance(ended.block, ServerToolUseBlock) or ended.block.answered_id:
                    return ServerBlockArrived(self.response_id, ended.whole({}))
            case deltas.ResponseStarted():
                self._model = scrub(delta.model or self._model)
                self._usage = delta.usage or self._usage
            case deltas.ResponseUpdated():
                self.stop_reason = scrub(delta.stop_reason or self.stop_reason)
                self.stop_details = scrub(delta.stop_details or self.stop_details)
                self._container = scrub(delta.container or self._container)
                self._usage = delta.usage or self._usage
                if delta.provider_state:
                    self._keep_state(delta.provider_state)
            case deltas.ResponseEnded():
                self.is_complete = True
        return None

    def _keep_state(self, state: Json) -> None:
        if nests_deeper(state, _MAX_LEVELS):
            raise ValueError("the provider's state nests too deep")
        self._provider_state = scrub_json({"model": self._asked_model, **state})
        json_bytes(self._provider_state)  # refuses NaN

    def _start(self, key: int, block: ContentBlock) -> Event | None:
        if key in self._blocks:
            raise ValueError(f"block {key} started twice")
        if isinstance(block, ToolUseBlock):
            self._call_count += 1
            check_call_count(self._call_count)
            block = block.with_id(self._ids.claim(block.id or "toolu"))
        previous = next(reversed(self._blocks.values()), None)
        opened = self._blocks[key] = _OpenBlock(len(self._blocks), block, previous)
        if isinstance(block, TextBlock | ThinkingBlock) and block.text:
            return self._extend(opened, block.text)
        return self._extend(opened, "") if isinstance(block, CallBlock) else None

    def _extend(self, opened: _OpenBlock, text: str) -> Event | None:
        shown, block = scrub(text), opened.block
        opened.parts.append(text)  # unscrubbed: the next part may complete a surrogate pair
        if isinstance(block, TextBlock):
            if opened.previous and block.continues(opened.previous.block):
                opened.position = opened.previous.position
            return TextDelta(self.response_id, opened.position, shown)
        if isinstance(block, ThinkingBlock):
            return ThinkingDelta(self.response_id, opened.position, shown)
        if isinstance(block, CallBlock):
            return CallDelta(self.response_id, opened.position, block.id, block.name, shown)
        return None

    @staticmethod
    def _annotate(opened: _OpenBlock, delta: deltas.SignatureAdded | deltas.CitationAdded) -> None:
        block = opened.block
        if isinstance(delta, deltas.SignatureAdded):
            opened.block = block.with_signature(block.signature + scrub(delta.text))
        else:
            opened.block = block.with_citation(scrub_json(delta.citation))


def _parse_arguments(source: str) -> Json | None:
    """Parse a call's arguments strictly, or return None: a repair could write half a file."""
    try:
        arguments = json.loads(source)
        json_bytes(arguments)  # refuses NaN, and half of a surrogate pair
    except (ValueError, RecursionError):
        return None
    is_usable = isinstance(arguments, dict) and not nests_deeper(arguments, _MAX_LEVELS)
    return arguments if is_usable else None
