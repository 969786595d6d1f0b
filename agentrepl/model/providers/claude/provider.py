"""Implements `Provider` for Claude, through the SDK once that is loaded.

Its import takes over a second. So with a plain key or token, requests use the shared transport
until then, and only a screen asks for it. A cloud, a profile and federation wait for it.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING

from agentrepl.core.config.settings import ApiSettings, Settings
from agentrepl.core.json_data import Json
from agentrepl.core.runtime.threads import in_background
from agentrepl.core.text import scrub_json
from agentrepl.model.catalog import ModelInfo
from agentrepl.model.errors import ModelServer
from agentrepl.model.names import DEFAULT_MODEL
from agentrepl.model.protocol import ModelChoice, ModelError, phrase_of
from agentrepl.model.providers.claude.endpoints import (
    ANTHROPIC_URL,
    BEDROCK,
    BEDROCK_MAX_BYTES,
    Cloud,
    anthropic_url,
    chosen_endpoint,
    cloud_url,
    credential_variable,
    is_anthropic,
    plain_headers,
)
from agentrepl.model.providers.claude.lazy_imports import lazily
from agentrepl.model.providers.claude.messages_api import (
    MESSAGES_PATH,
    MODELS_PATH,
    ClaudeHistoryRules,
    RequestEncoder,
    StreamDecoder,
    is_last,
    parse_model_list,
)
from agentrepl.model.request import ModelRequest
from agentrepl.model.transport import Transport

if TYPE_CHECKING:
    from agentrepl.model.providers.claude.connection import SdkConnection

_DEFAULT_API = ApiSettings()


class ClaudeProvider:
    """Speaks the Messages API.

    `base_url` defaults to `ANTHROPIC_BASE_URL`. A malformed one raises `BadBaseUrl`.
    """

    def __init__(
        self,
        *,
        base_url: str | None = None,
        cloud: Cloud | None = None,
        api: ApiSettings = _DEFAULT_API,
    ) -> None:
        self.api = api
        self._cloud = cloud
        url = self._base_url = cloud_url(base_url) if cloud else anthropic_url(base_url)
        self.history_rules = ClaudeHistoryRules(
            needs_signatures=bool(cloud) or is_anthropic(url),
            max_bytes=BEDROCK_MAX_BYTES if cloud is BEDROCK else None,
        )
        self.server = ModelServer(
            url or ANTHROPIC_URL,
            "Messages API",
            credential_variable(url),
            "--base-url or ANTHROPIC_BASE_URL",
            "the Claude Console",
            DEFAULT_MODEL,
        )
        headers = None if cloud else plain_headers(url)
        self._transport = Transport(self.server, headers, api.timeout_seconds) if headers else None
        self._encoder = RequestEncoder(api)
        self._connection: Future[SdkConnection] | None = None

    @classmethod
    def from_settings(cls, settings: Settings, base_url: str | None) -> "ClaudeProvider":
        """Make the provider for `chosen_endpoint`, and raise what that raises."""
        url, cloud = chosen_endpoint(settings, base_url)
        return cls(base_url=url, cloud=cloud, api=settings.api)

    @property
    def credential_variable(self) -> str:
        return credential_variable(self._base_url)

    @property
    def has_web_search(self) -> bool:
        return self._cloud is None and is_anthropic(self._base_url)

    def encode(self, request: ModelRequest, choice: ModelChoice) -> bytes:
        return self._encoder.encode(request, choice)

    def new_decoder(self) -> StreamDecoder:
        return StreamDecoder()

    async def send(self, model: str, body: bytes, on_chunk: Callable[[Json], None]) -> None:
        if transport := self._stand_in():
            return await transport.stream(MESSAGES_PATH, model, body, on_chunk, is_last)
        try:
            connection = await self._connect()
        except ModelError:
            self._connection = None  # the user may mend the cause and send again
            raise
        return await connection.stream(model, body, on_chunk)

    async def list_models(self) -> dict[str, ModelInfo]:
        if self._cloud:
            raise ModelError(f"{self._cloud.title} has no Models API", "")
        if transport := self._stand_in():
            listing = await transport.get_json(MODELS_PATH)
        else:
            listing = await (await self._connect()).list_models()
        if not (models := parse_model_list(scrub_json(listing))):
            raise ModelError("The server listed no models", "")
        return models

    async def warm_up(self) -> None:
        await (self._transport.warm_up() if self._transport else self.load_sdk())

    async def load_sdk(self) -> None:
        with suppress(ModelError):
            await self._connect()

    async def aclose(self) -> None:
        """Close the connections. One still being made has no socket yet, and is not waited for."""
        if self._transport:
            await self._transport.aclose()
        connection, self._connection = self._loaded(), None
        if connection:
            await connection.aclose()

    def _stand_in(self) -> Transport | None:
        """Return the transport, if it can take a request and the SDK cannot yet."""
        return None if self._loaded() else self._transport

    def _loaded(self) -> "SdkConnection | None":
        loading = self._connection
        return loading.result() if loading and loading.done() and not loading.exception() else None

    async def _connect(self) -> "SdkConnection":
        if self._connection is None:
            self._connection = in_background(self._load)
        if self._connection.done():
            return self._connection.result()
        return await asyncio.wrap_future(self._connection)

    def _load(self) -> "SdkConnection":
        """Import the SDK and make its client. This takes over a second, so call it in a thread."""
        try:
            with lazily("anthropic"):
                from agentrepl.model.providers.claude.connection import SdkConnection

                timeout_seconds = self.api.timeout_seconds
                return SdkConnection(self._base_url, self._cloud, self.server, timeout_seconds)
        except ModelError:
            raise
        except Exception as error:  # a profile, a proxy or a cloud's library may raise anything
            cause = f"Could not set up the API client: {phrase_of(error)}"
            usual = "Check your credentials and proxy settings."
            advice = self._cloud.advice if self._cloud else usual
            raise ModelError(cause, advice) from error
