"""A model that follows a script. It streams the API's own events, so the rest cannot tell."""

import asyncio
import json
from collections.abc import Callable, Iterator, Sequence

from attrs import field

from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import Json
from agentrepl.model.catalog import BYTES_PER_TOKEN
from agentrepl.model.protocol import ModelError, ModelRequest, size_of

_DELTA_CHARACTERS = 12


@frozen
class Use:
    name: str
    arguments: Json = field(factory=dict)


@frozen
class Reply:
    text: str = ""
    thinking: str = ""
    calls: Sequence[Use] = ()


Script = Sequence[Reply] | Callable[[Sequence[Json]], Reply]


class ScriptedModel:
    """`script` is the replies in order, or a function from the API's messages to the next one.

    `pace_seconds` is the pause before each stream event.
    """

    def __init__(
        self, script: Script, *, name: str = "scripted", pace_seconds: float = 0.0
    ) -> None:
        self.name = name
        self._script = script
        self._pace_seconds = pace_seconds
        self._requests = 0

    async def warm_up(self) -> None:
        """There is nothing to load."""

    async def aclose(self) -> None:
        """There is nothing to close."""

    async def stream(self, request: ModelRequest, receive: Callable[[Json], None]) -> None:
        reply = self._next_reply(request)
        size = len(request.system) + size_of(request.messages)
        for event in _events(reply, self._requests, size // BYTES_PER_TOKEN):
            await asyncio.sleep(self._pace_seconds)
            receive(event)

    def _next_reply(self, request: ModelRequest) -> Reply:
        self._requests += 1
        if callable(self._script):
            return self._script([message.as_json() for message in request.messages])
        if self._requests > len(self._script):
            raise ModelError("The script has no more replies", "Start again to replay it.")
        return self._script[self._requests - 1]


def _events(reply: Reply, number: int, input_tokens: int) -> Iterator[Json]:
    message = {"id": f"msg_{number}", "usage": {"input_tokens": input_tokens}}
    yield {"type": "message_start", "message": message}
    written = 0
    for index, (block, kind, name, text) in enumerate(_blocks(reply, number)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for start in range(0, len(text), _DELTA_CHARACTERS):
            delta = {"type": kind, name: text[start : start + _DELTA_CHARACTERS]}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
        written += len(text)
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use" if reply.calls else "end_turn"},
        "usage": {"output_tokens": written // BYTES_PER_TOKEN},
    }
    yield {"type": "message_stop"}


def _blocks(reply: Reply, number: int) -> Iterator[tuple[Json, str, str, str]]:
    """Each block's start, the type of its deltas, their field, and the text that they carry."""
    if reply.thinking:
        block = {"type": "thinking", "thinking": "", "signature": "scripted"}
        yield block, "thinking_delta", "thinking", reply.thinking
    if reply.text:
        yield {"type": "text", "text": ""}, "text_delta", "text", reply.text
    for position, use in enumerate(reply.calls, 1):
        block = {"type": "tool_use", "id": f"toolu_{number}_{position}", "name": use.name}
        yield block, "input_json_delta", "partial_json", json.dumps(use.arguments)
