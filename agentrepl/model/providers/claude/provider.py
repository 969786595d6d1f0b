"""Implements `Provider` for Claude. A thread imports the SDK, as that takes over a second."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING

from agentrepl.core.config.schema import SettingError
from agentrepl.core.config.settings import ApiSettings, Settings
from agentrepl.core.json_data import Json
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.runtime.threads import in_background
from agentrepl.core.text import scrub_json
from agentrepl.model.catalog import ModelInfo
from agentrepl.model.protocol import ModelChoice, ModelError, phrase_of
from agentrepl.model.providers.claude.endpoints import (
    BadBaseUrl,
    Cloud,
    anthropic_url,
    chosen_cloud,
    cloud_url,
    credential_variable,
    is_anthropic,
)
from agentrepl.model.providers.claude.messages_api import (
    ClaudeHistoryRules,
    RequestEncoder,
    StreamDecoder,
    parse_model_list,
)
from agentrepl.model.request import ModelRequest

if TYPE_CHECKING:
    from agentrepl.model.providers.claude.connection import Connection

_DEFAULT_API = ApiSettings()


class ClaudeProvider:
    """Speaks the Messages API.

    `base_url` defaults to `ANTHROPIC_BASE_URL`. A malformed one raises `BadBaseUrl`.
    """

    history_rules = ClaudeHistoryRules()

    def __init__(
        self,
        *,
        base_url: str | None = None,
        cloud: Cloud | None = None,
        api: ApiSettings = _DEFAULT_API,
    ) -> None:
        self.api = api
        self._cloud = cloud
        self._base_url = cloud_url(base_url) if cloud else anthropic_url(base_url)
        self._encoder = RequestEncoder(api)
        self._connection: Future[Connection] | None = None

    @classmethod
    def from_settings(cls, settings: Settings, base_url: str | None) -> "ClaudeProvider":
        """Make the provider for the address in `base_url`, the environment or else the settings.

        Raises `UsageError`, or `SettingError` if the settings are to blame.
        """
        cloud = chosen_cloud(settings)
        if cloud and not cloud.is_installed:
            raise UsageError(
                f"{cloud.title} needs an extra. In agentrepl's checkout, run: "
                f"pip install '.[{cloud.name}]'"
            )
        variable = f"ANTHROPIC_{cloud.name.upper()}_BASE_URL" if cloud else "ANTHROPIC_BASE_URL"
        is_overridden = base_url or os.environ.get(variable, "").strip()
        url = base_url if is_overridden else settings.base_url
        try:
            return cls(base_url=url, cloud=cloud, api=settings.api)
        except BadBaseUrl as error:
            if is_overridden:
                raise UsageError(str(error)) from error
            advice = "should look like https://HOST or http://HOST:PORT."
            raise SettingError(("base_url",), advice) from error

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
        try:
            connection = await self._connect()
        except ModelError:
            self._connection = None  # the user may mend the cause and send again
            raise
        await connection.stream(model, body, on_chunk)

    async def list_models(self) -> dict[str, ModelInfo]:
        if self._cloud:
            raise ModelError(f"{self._cloud.title} has no Models API", "")
        listing = await (await self._connect()).list_models()
        if not (models := parse_model_list(scrub_json(listing))):
            raise ModelError("The server listed no models", "")
        return models

    async def warm_up(self) -> None:
        with suppress(ModelError):
            await self._connect()

    async def aclose(self) -> None:
        """Close the connection. One still being made has no socket yet, and is not waited for."""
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
        """Import the SDK and make its client. This takes over a second, so call it in a thread."""
        try:
            from agentrepl.model.providers.claude.preload import load_certificates, load_networking

            certificates = load_certificates()
            load_networking()

            from agentrepl.model.providers.claude.connection import Connection

            return Connection(self._base_url, self._cloud, certificates.result())
        except Exception as error:  # a profile, a proxy or a cloud's library may raise anything
            cause = f"Could not set up the API client: {phrase_of(error)}"
            usual = "Check your credentials and proxy settings."
            advice = self._cloud.advice if self._cloud else usual
            raise ModelError(cause, advice) from error
