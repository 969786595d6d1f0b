"""Claude, over the Messages API. The SDK takes over a second to import, so a thread does that."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.core.config.settings import ApiSettings
from agentrepl.core.json_data import Json
from agentrepl.core.runtime.threads import in_background
from agentrepl.core.text import scrub, scrub_json
from agentrepl.model.catalog import ModelInfo, describe, from_listing
from agentrepl.model.protocol import ModelError, ModelRequest, encode, phrase_of
from agentrepl.model.providers.claude.endpoints import (
    Cloud,
    anthropic_url,
    cloud_url,
    credential_variable,
    is_anthropic,
)

if TYPE_CHECKING:
    from agentrepl.model.providers.claude.connection import Connection

_CACHED = {"cache_control": {"type": "ephemeral"}}
_USUAL = ApiSettings()


class ClaudeModel:
    """`base_url` defaults to `ANTHROPIC_BASE_URL`. A malformed one raises `BadBaseUrl`."""

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        cloud: Cloud | None = None,
        api: ApiSettings = _USUAL,
        effort: str | None = None,
    ) -> None:
        self.effort = effort  # it is sent only to a model that has it
        self._cloud = cloud
        self._api = api
        self._base_url = cloud_url(base_url) if cloud else anthropic_url(base_url)
        self._connection: Future[Connection] | None = None
        self._head: tuple[Json, bytes] = {}, b""  # all of the last request but its messages
        self.replace_with(name, describe(name))

    @property
    def is_at_anthropic(self) -> bool:
        return self._cloud is None and is_anthropic(self._base_url)

    @property
    def credential_variable(self) -> str:
        return credential_variable(self._base_url)

    def replace_with(self, name: str, info: ModelInfo) -> None:
        """The user's settings for the server have the last word."""
        api, thinks = self._api, self._api.thinking
        self.name = scrub(name)
        self.info = evolve(
            info,
            context_window=api.context_window or info.context_window,
            max_tokens=api.max_output_tokens or info.max_tokens,
            adaptive_thinking=info.adaptive_thinking if thinks is None else thinks,
        )

    async def list_models(self) -> dict[str, ModelInfo]:
        """Newest first. Raises `ModelError`."""
        if self._cloud:
            raise ModelError(f"{self._cloud.title} has no Models API", "")
        listing = await (await self._connect()).list_models()
        if not (models := from_listing(scrub_json(listing))):
            raise ModelError("The server listed no models", "")
        return models

    async def warm_up(self) -> None:
        with suppress(ModelError):
            await self._connect()

    async def stream(self, request: ModelRequest, receive: Callable[[Json], None]) -> None:
        try:
            connection = await self._connect()
        except ModelError:
            self._connection = None  # the user may mend the cause and send again
            raise
        await connection.stream(self.name, self._body(request), receive)

    async def aclose(self) -> None:
        """A connection that is still being made has no socket yet, and is not waited for."""
        connection, self._connection = self._connection, None
        if connection and connection.done() and not connection.exception():
            await connection.result().aclose()

    async def _connect(self) -> "Connection":
        if self._connection is None:
            self._connection = in_background(self._load)
        if self._connection.done():
            return self._connection.result()
        return await asyncio.wrap_future(self._connection)

    def _load(self) -> "Connection":
        try:
            from agentrepl.model.providers.claude.transport import (
                load_certificates,
                load_networking,
            )

            certificates = load_certificates()
            load_networking()

            from agentrepl.model.providers.claude.connection import Connection

            return Connection(self._base_url, self._cloud, certificates.result())
        except Exception as error:  # a profile, a proxy or a cloud's library may raise anything
            cause = f"Could not set up the API client: {phrase_of(error)}"
            usual = "Check your credentials and proxy settings."
            advice = self._cloud.advice if self._cloud else usual
            raise ModelError(cause, advice) from error

    def _body(self, request: ModelRequest) -> bytes:
        cached = _CACHED if self._api.caching else {}
        eager = {"eager_input_streaming": True} if self._api.eager_streaming else {}
        fields: dict[str, object] = {
            "model": self.name,
            "max_tokens": self.info.max_tokens,
            "stream": True,
            **cached,
        }
        if self.info.adaptive_thinking:
            fields["thinking"] = {"type": "adaptive", "display": "summarized"}
        if self.effort in self.info.efforts:
            fields["output_config"] = {"effort": self.effort}
        if request.container:
            fields["container"] = request.container
        if request.tools:
            fields["tools"] = [
                {**tool, **eager} if "input_schema" in tool else tool for tool in request.tools
            ]
            if not request.may_call:
                fields["tool_choice"] = {"type": "none"}
        if request.system.strip():
            fields["system"] = [{"type": "text", "text": request.system, **cached}]
        if fields != self._head[0]:
            self._head = fields, encode(fields)[:-1] + b',"messages":['
        # One join, because each copy of a long history is a large allocation.
        parts = [b","] * (2 * len(request.messages))
        parts[::2] = [message.encoded for message in request.messages]
        return b"".join([self._head[1], *parts[:-1], b"]}"])
