"""Provides a model that follows a script. It streams real deltas, so the rest cannot tell."""

import asyncio
import json
from collections.abc import Callable, Iterator, Sequence

from attrs import field

from agentrepl.core.blocks import ContentBlock, StopReason, TextBlock, ThinkingBlock, ToolUseBlock
from agentrepl.core.events import Usage
from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import Json
from agentrepl.model import deltas
from agentrepl.model.catalog import BYTES_PER_TOKEN
from agentrepl.model.history import HistoryRules
from agentrepl.model.protocol import ModelError
from agentrepl.model.request import Message, ModelRequest

_DELTA_CHARACTERS = 12


@frozen
class Use:
    """Describes a call that a scripted reply makes."""

    name: str
    arguments: Json = field(factory=dict)


@frozen
class Reply:
    text: str = ""
    thinking: str = ""
    calls: Sequence[Use] = ()


Script = Sequence[Reply] | Callable[[Sequence[Message]], Reply]


class ScriptedModel:
    """Answers from `script`: the replies in order, or a function from the messages to the next.

    `pace_seconds` is the pause before each delta.
    """

    choice = None
    history_rules = HistoryRules()

    def __init__(
        self, script: Script, *, name: str = "scripted", pace_seconds: float = 0.0
    ) -> None:
        self.name = name
        self._script = script
        self._pace_seconds = pace_seconds
        self._requests = 0

    async def warm_up(self) -> None:
        """Do nothing, as there is nothing to load."""

    async def stream(self, request: ModelRequest, on_delta: deltas.OnDelta) -> None:
        reply = self._next_reply(request)
        size = request.size
        for delta in _deltas(reply, self._requests, size // BYTES_PER_TOKEN):
            await asyncio.sleep(self._pace_seconds)
            on_delta(delta)

    async def aclose(self) -> None:
        """Do nothing, as there is nothing to close."""

    def _next_reply(self, request: ModelRequest) -> Reply:
        self._requests += 1
        if callable(self._script):
            return self._script(request.messages)
        if self._requests > len(self._script):
            raise ModelError("The script has no more replies", "Start again to replay it.")
        return self._script[self._requests - 1]


def _deltas(reply: Reply, number: int, input_tokens: int) -> Iterator[deltas.Delta]:
    yield deltas.ResponseStarted(f"msg_{number}", usage=Usage(input_tokens))
    written = 0
    for index, (block, text) in enumerate(_blocks(reply, number)):
        yield deltas.BlockStarted(index, block)
        for start in range(0, len(text), _DELTA_CHARACTERS):
            yield deltas.TextAdded(index, text[start : start + _DELTA_CHARACTERS])
        yield deltas.BlockEnded(index)
        written += len(text)
    stop_reason = StopReason.TOOL_USE if reply.calls else StopReason.END_TURN
    yield deltas.ResponseUpdated(Usage(input_tokens, written // BYTES_PER_TOKEN), stop_reason)
    yield deltas.ResponseEnded()


def _blocks(reply: Reply, number: int) -> Iterator[tuple[ContentBlock, str]]:
    """Yield each block as it starts, with the text that will stream into it."""
    if reply.thinking:
        yield ThinkingBlock.of("").with_signature("scripted"), reply.thinking
    if reply.text:
        yield TextBlock.of(""), reply.text
    for position, use in enumerate(reply.calls, 1):
        yield ToolUseBlock.of(f"toolu_{number}_{position}", use.name, {}), json.dumps(use.arguments)
