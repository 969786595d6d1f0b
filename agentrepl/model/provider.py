"""Defines what an API's adapter must do, and the `Model` that works over any such adapter."""

import asyncio
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Protocol, Self, runtime_checkable

from attrs import evolve

from agentrepl.core.config.settings import ApiSettings
from agentrepl.core.json_data import Json
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.runtime.threads import in_background
from agentrepl.model import names, price_list
from agentrepl.model.catalog import KNOWN, ModelInfo
from agentrepl.model.deltas import Delta, OnDelta
from agentrepl.model.history import HistoryRules
from agentrepl.model.protocol import GarbledResponse, ModelChoice, ModelError, ModelList, Route
from agentrepl.model.request import Message, ModelRequest


class Decoder(Protocol):
    """Reads one response. Each has its own decoder, because responses can stream side by side."""

    def decode(self, chunk: Json) -> Iterable[Delta]:
        """Translate one chunk. It may trust the shape: a failed look-up counts as garbled."""


class Provider(Protocol):
    """Adapts one API. `encode` and the decoder do no I/O, and `send` builds no block or event."""

    @property
    def api(self) -> ApiSettings:
        """Return the user's settings for this server."""

    @property
    def history_rules(self) -> HistoryRules: ...

    @property
    def credential_variable(self) -> str:
        """Return the name of the environment variable whose value this server is sent."""

    @property
    def has_web_search(self) -> bool:
        """Return whether the server is known to run web searches itself."""

    def encode(self, request: ModelRequest, choice: ModelChoice) -> bytes:
        """Return the request's body. A `MessageCache` keeps this cheap on a long history."""

    def new_decoder(self) -> Decoder: ...

    async def send(self, model: str, body: bytes, on_chunk: Callable[[Json], None]) -> None:
        """Post the body once, and pass on each chunk of the stream. Raises `ModelError`."""

    async def list_models(self) -> dict[str, ModelInfo]:
        """Return the server's models by id, newest first. Raises `ModelError`."""

    async def warm_up(self) -> None:
        """Get ready for the first request. What goes wrong here is reported by that request."""

    async def aclose(self) -> None: ...


@runtime_checkable
class HasSdk(Protocol):
    """Is a model or a provider with a client that is slow to load, and that it can do without."""

    async def load_sdk(self) -> None:
        """Load that client, and use it from then on. A failure is reported by a request, if any."""


@runtime_checkable
class HasWindows(Protocol):
    """Is a provider whose server may tell a window that its list of models does not."""

    async def window_of(self, model_id: str) -> int | None:
        """Return the window, or None if the server has no such way. Raises `ModelError`."""


class RemoteModel:
    """Implements `Model` by encoding, sending and decoding through a provider."""

    def __init__(self, provider: Provider, name: str, effort: str | None = None) -> None:
        self.provider = provider
        self.choice = ModelChoice(name, effort, self._route, self._list_models)

    @property
    def name(self) -> str:
        return self.choice.name

    @property
    def history_rules(self) -> HistoryRules:
        return self.provider.history_rules

    def with_effort(self, effort: str) -> Self:
        """Return this model over the same connection, with an effort of its own."""
        other = copy(self)
        other.choice = copy(self.choice)
        other.choice.effort = effort
        return other

    def sibling(self, name: str) -> Self:
        """Return another model over the same connection. Raises `UsageError`.

        A project's file may give the name, so it cannot send the conversation to another provider.
        """
        name = names.model_id(name.removesuffix("[1m]"), None)
        other = copy(self)
        other.choice = ModelChoice(name, self.choice.effort, other._route, other._list_models)
        is_foreign = name.startswith("claude") and "claude" not in self.name
        if other.provider is not self.provider or is_foreign:
            raise UsageError("it is another provider's")
        return other

    async def warm_up(self) -> None:
        await self.provider.warm_up()
        await _with_prices(self.choice.name, self.choice.info)  # to load the list, if it is needed

    async def look_up(self) -> None:
        """Fill in the model's window from the server, and then that and its prices from the list.

        Nothing is asked or loaded for a model of which both are known.
        """
        name, info = self.choice.name, self.choice.info
        if info.context_window is None and isinstance(self.provider, HasWindows):
            with suppress(ModelError):
                window = await self.provider.window_of(self.choice.model_id)
                info = evolve(info, context_window=window)
        if info.context_window is None:
            with suppress(ModelError):
                listed = await self.provider.list_models()
                info = _with_listed_limits(self.choice.model_id, info, listed)
        info = await _with_prices(name, info)
        if self.choice.name == name:
            self.choice.select(name, info)

    async def load_sdk(self) -> None:
        if isinstance(self.provider, HasSdk):
            await self.provider.load_sdk()

    async def stream(self, request: ModelRequest, on_delta: OnDelta) -> None:
        decoder = self.provider.new_decoder()

        def on_chunk(chunk: Json) -> None:
            try:
                deltas = tuple(decoder.decode(chunk))
            except (KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
                raise GarbledResponse from error
            for delta in deltas:
                on_delta(delta)

        choice = self.choice
        if request.max_tokens:
            choice = copy(choice)
            choice.info = evolve(choice.info, max_tokens=request.max_tokens)
        await self.provider.send(choice.model_id, self.provider.encode(request, choice), on_chunk)

    async def aclose(self) -> None:
        await self.provider.aclose()

    def _route(self, name: str, info: ModelInfo) -> Route:
        return Route(name, name, info, self.provider.api)

    async def _list_models(self) -> ModelList:
        models, problems = await list_or_catalogue(self.provider)
        return ModelList({"": models}, problems)


async def list_or_catalogue(provider: Provider) -> tuple[dict[str, ModelInfo], list[str]]:
    """Return a provider's models, or else the catalogue's and the reason for that."""
    try:
        return await provider.list_models(), []
    except ModelError as error:
        return dict(KNOWN), [f"{error.cause}, so this is the built-in list."]


async def _with_prices(name: str, info: ModelInfo) -> ModelInfo:
    if info.prices and info.context_window:
        return info
    return await asyncio.wrap_future(in_background(partial(price_list.complete, name, info)))


def _with_listed_limits(model_id: str, info: ModelInfo, listed: dict[str, ModelInfo]) -> ModelInfo:
    found = listed.get(model_id)
    if found is None and len(listed) == 1:  # llama.cpp answers to any name
        (found,) = listed.values()
        return evolve(info, context_window=found.context_window)
    return evolve(found, prices=info.prices or found.prices) if found else info


class MessageCache:
    """Encodes each message once, though every later request sends it again.

    An entry lasts as long as its message, so the cache serves several histories at once and
    forgets what a summary has replaced.
    """

    def __init__(self, encode: Callable[[Message], bytes]) -> None:
        self._encode = encode
        # By identity, since comparing messages would cost as much as encoding them.
        self._entries: dict[int, tuple[bytes, weakref.ref[Message]]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def encode(self, messages: Iterable[Message]) -> list[bytes]:
        find = self._entries.get
        return [(find(id(message)) or self._add(message))[0] for message in messages]

    def _add(self, message: Message) -> tuple[bytes, weakref.ref[Message]]:
        entries, key = self._entries, id(message)
        entries[key] = self._encode(message), weakref.ref(message, lambda _: entries.pop(key))
        return entries[key]
