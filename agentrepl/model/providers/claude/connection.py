"""Sends encoded requests through the SDK's client, once each: the SDK never retries unseen."""

import asyncio
import json
import logging
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from importlib import import_module
from typing import Any

import anthropic
import httpx2
from attrs import evolve

from agentrepl.core.json_data import parse_finite
from agentrepl.model.errors import ModelServer, detail_of, explain_lost_connection, explain_status
from agentrepl.model.http_client import make_client
from agentrepl.model.protocol import GarbledResponse, ModelError, phrase_of
from agentrepl.model.providers.claude.endpoints import (
    BEDROCK,
    Cloud,
    gateway_headers,
    plain_credential,
)
from agentrepl.model.providers.claude.messages_api import MESSAGES_PATH, MODELS_PATH, is_last
from agentrepl.model.transport import LISTING_SECONDS, OnChunk, check_key, pass_on, run_to_cancel

# Without a handler, the SDK's warnings would be printed over the screen.
for _library in ("anthropic", "botocore", "google"):
    logging.getLogger(_library).addHandler(logging.NullHandler())

# With lazy imports, the first error would load a thousand modules on the event loop.
with suppress(ImportError):
    import_module("anthropic._error_classes")

_Client = (
    anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex
)


class SdkConnection:
    """Wraps the SDK's client for one server, and turns its errors into `ModelError`.

    Without a `base_url`, the SDK chooses the address. Make it in a thread.
    """

    def __init__(
        self,
        base_url: str | None,
        cloud: Cloud | None,
        server: ModelServer,
        timeout_seconds: int | None,
    ) -> None:
        self._client = _make_client(base_url, cloud, make_client(base_url, timeout_seconds))
        self._cloud = cloud
        self._server = evolve(server, url=str(self._client.base_url))
        self._has_answered = False

    async def aclose(self) -> None:
        await self._client.close()

    async def list_models(self) -> object:
        """Return the Models API's JSON. Raises `ModelError`."""
        self._check_key()
        try:
            async with asyncio.timeout(LISTING_SECONDS):
                return parse_finite(await self._client.get(MODELS_PATH, cast_to=str))
        except (anthropic.AnthropicError, TimeoutError, ValueError, RecursionError) as error:
            status = getattr(error, "status_code", None)
            why = f"status {status}" if status else "no answer"
            raise ModelError(f"{self._server.host} did not list its models ({why})", "") from error

    async def stream(self, model: str, body: bytes, on_chunk: OnChunk) -> None:
        """Post a request, and pass on each stream event. Raises `ModelError`."""
        await run_to_cancel(self._stream(model, body, on_chunk))

    async def _stream(self, model: str, body: bytes, on_chunk: OnChunk) -> None:
        self._check_key()
        cloud = self._cloud
        try:
            stream = await (self._post_to(cloud, body) if cloud else self._post(content=body))
            self._has_answered = True
            async with stream:
                await pass_on(self._chunks(stream, model), on_chunk, is_last, self._server)
        except anthropic.AnthropicError as error:
            raise self._explain(error, model) from error

    async def _chunks(self, stream: AsyncIterator[object], model: str) -> AsyncIterator[object]:
        try:
            async for chunk in stream:
                yield chunk
        except anthropic.AnthropicError as error:
            raise self._explain(error, model) from error
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise GarbledResponse from error

    def _explain(self, error: anthropic.AnthropicError, model: str) -> ModelError:
        if isinstance(error.__cause__, ModelError):  # our HTTP client's, which the SDK has wrapped
            return error.__cause__
        if isinstance(error, anthropic.APIConnectionError):
            timed_out = isinstance(error, anthropic.APITimeoutError)
            return explain_lost_connection(
                error, self._server, timed_out=timed_out, has_answered=self._has_answered
            )
        if not isinstance(error, anthropic.APIStatusError):
            return ModelError(phrase_of(error), "Check your credentials.")
        status = error.status_code
        if (cloud := self._cloud) and status in (401, 403, 404):
            return ModelError(
                f"{cloud.title} refused {model} with status {status}{detail_of(error.body)}",
                f"{cloud.advice} Check too that the region offers this model to you.",
            )
        return explain_status(status, error.response.headers, error.body, model, self._server)

    def _check_key(self) -> None:
        if not isinstance(self._client, anthropic.AsyncAnthropic):
            return
        key = (self._client.api_key or self._client.auth_token or "").strip()
        if not key and not self._client.credentials:
            raise ModelError("There is no API key", "Set ANTHROPIC_API_KEY and start again.")
        check_key(key, self._server)

    async def _post(self, **payload: Any) -> anthropic.AsyncStream[object]:
        # `messages.create` walks and encodes the whole history for each request, and builds a
        # typed object for each event. `post` takes bytes and gives plain JSON.
        return await self._client.post(
            MESSAGES_PATH,
            cast_to=object,
            stream=True,
            stream_cls=anthropic.AsyncStream[object],
            **payload,
        )

    async def _post_to(self, cloud: Cloud, body: bytes) -> anthropic.AsyncStream[object]:
        fields = await asyncio.to_thread(cloud.request, body)
        try:
            return await self._post(body=fields)
        except (anthropic.APIError, ModelError):
            raise
        except Exception as error:  # each cloud's library has errors of its own for signing in
            cause = f"Could not use {cloud.title}: {phrase_of(error)}"
            raise ModelError(cause, cloud.advice) from error


def _make_client(base_url: str | None, cloud: Cloud | None, http: httpx2.AsyncClient) -> _Client:
    shared: dict[str, Any] = {
        "base_url": base_url,
        "max_retries": 0,
        "timeout": http.timeout,
        "http_client": http,
    }
    if cloud is None:
        return anthropic.AsyncAnthropic(
            auth_token=plain_credential(base_url) or None,
            default_headers=gateway_headers(base_url),
            **shared,
        )
    if cloud is BEDROCK:
        return anthropic.AsyncAnthropicBedrock(**shared)
    return anthropic.AsyncAnthropicVertex(
        region=os.environ.get("CLOUD_ML_REGION") or "global",
        access_token=os.environ.get("CLOUDSDK_AUTH_ACCESS_TOKEN") or None,
        **shared,
    )
