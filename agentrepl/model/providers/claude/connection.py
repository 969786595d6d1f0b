"""Sends encoded requests through the SDK's client, once each: the SDK never retries unseen."""

import asyncio
import json
import logging
import os
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

import anthropic
import httpx2

from agentrepl.core.json_data import Json
from agentrepl.core.runtime.cancellation import cancel_until_done
from agentrepl.model.protocol import GarbledResponse, ModelError, phrase_of
from agentrepl.model.providers.claude.endpoints import (
    BEDROCK,
    Cloud,
    credential_variable,
    gateway_token,
)
from agentrepl.model.providers.claude.errors import (
    explain_cloud_error,
    explain_connection_error,
    explain_status_error,
)

MAX_BYTES = 32 * 1024 * 1024  # several times the stream of the longest answer
_EVENT_ENDS = (b"\n\n", b"\r\r", b"\r\n\r\n")

IDLE_SECONDS = 120.0  # the API sends pings while it has nothing else to say
_CONNECT_SECONDS = 10.0
_LINGER_SECONDS = 0.25
_LISTING_SECONDS = 5.0
_NAP_SECONDS = 0.016
_AT_HAND_SECONDS = 0.0005  # an event that comes sooner had already arrived
_UNHURRIED_AFTER_SECONDS = 0.25

# Without a handler, the SDK's warnings would be printed over the screen.
for _library in ("anthropic", "botocore", "google"):
    logging.getLogger(_library).addHandler(logging.NullHandler())

_Client = (
    anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex
)


class Connection:
    """Wraps the SDK's client for one server, and turns its errors into `ModelError`."""

    def __init__(
        self, base_url: str | None, cloud: Cloud | None, certificates: ssl.SSLContext
    ) -> None:
        self._client = _make_client(base_url, cloud, certificates)
        self._cloud = cloud
        self._variable = credential_variable(base_url)
        self._host = self._client.base_url.netloc.decode()
        self._has_answered = False

    async def aclose(self) -> None:
        await self._client.close()

    async def list_models(self) -> object:
        """Return the Models API's JSON. Raises `ModelError`."""
        self._check_key()
        try:
            async with asyncio.timeout(_LISTING_SECONDS):
                return await self._client.get("/v1/models?limit=1000", cast_to=object)
        except (anthropic.AnthropicError, TimeoutError, ValueError) as error:
            status = getattr(error, "status_code", None)
            why = f"status {status}" if status else "no answer"
            raise ModelError(f"{self._host} did not list its models ({why})", "") from error

    async def stream(self, model: str, body: bytes, on_chunk: Callable[[Json], None]) -> None:
        """Post a request, and pass on each stream event. Raises `ModelError`."""
        task = asyncio.create_task(self._send_or_explain(model, body, on_chunk))
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            await cancel_until_done(task)
            raise
        task.result()

    async def _send_or_explain(
        self, model: str, body: bytes, on_chunk: Callable[[Json], None]
    ) -> None:
        self._check_key()
        try:
            await self._send(body, on_chunk)
        except anthropic.APIStatusError as error:
            if self._cloud:
                raise explain_cloud_error(error, model, self._host, self._cloud) from error
            raise explain_status_error(error, model, self._host) from error
        except anthropic.APIConnectionError as error:
            raise explain_connection_error(error, self._host, self._has_answered) from error
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise GarbledResponse from error
        except anthropic.AnthropicError as error:
            raise ModelError(phrase_of(error), "Check your credentials.") from error

    def _check_key(self) -> None:
        if not isinstance(self._client, anthropic.AsyncAnthropic):
            return
        key = (self._client.api_key or self._client.auth_token or "").strip()
        if not key and not self._client.credentials:
            raise ModelError("There is no API key", "Set ANTHROPIC_API_KEY and start again.")
        if not (key.isascii() and key.isprintable()):
            raise ModelError(
                "The API key holds a line break or an unusual character",
                f"Copy it into {self._variable} again.",
            )

    async def _post(self, **payload: Any) -> anthropic.AsyncStream[object]:
        # `messages.create` walks and encodes the whole history for each request, and builds a
        # typed object for each event. `post` takes bytes and gives plain JSON.
        return await self._client.post(
            "/v1/messages",
            cast_to=object,
            stream=True,
            stream_cls=anthropic.AsyncStream[object],
            **payload,
        )

    async def _post_to(self, cloud: Cloud, body: bytes) -> anthropic.AsyncStream[object]:
        fields = await asyncio.to_thread(cloud.request, body)
        try:
            return await self._post(body=fields)
        except anthropic.APIError:
            raise
        except Exception as error:  # each cloud's library has errors of its own for signing in
            cause = f"Could not use {cloud.title}: {phrase_of(error)}"
            raise ModelError(cause, cloud.advice) from error

    async def _send(self, body: bytes, on_chunk: Callable[[Json], None]) -> None:
        cloud = self._cloud
        stream = await (self._post_to(cloud, body) if cloud else self._post(content=body))
        self._has_answered = True
        began, asked, is_empty = time.monotonic(), _idle_clock(), True
        async with stream:
            while (event := await anext(stream, None)) is not None:
                if not isinstance(event, dict):
                    raise GarbledResponse
                waited, is_empty = _idle_clock() - asked, False
                on_chunk(event)
                if event.get("type") == "message_stop":
                    return await _read_to_end(stream)
                is_dense = _AT_HAND_SECONDS < waited < _NAP_SECONDS / 2
                is_long = time.monotonic() - began > _UNHURRIED_AFTER_SECONDS
                if is_dense and is_long and event.get("type") == "content_block_delta":
                    # Waking for an event costs more than reading it, so let a few gather.
                    await asyncio.sleep(_NAP_SECONDS)
                asked = _idle_clock()
        if is_empty:
            raise ModelError(
                "The server's answer was not a Messages API stream",
                "Check --base-url, ANTHROPIC_BASE_URL and any proxy.",
                max_attempts=3,
            )
        return None


def _make_client(
    base_url: str | None, cloud: Cloud | None, certificates: ssl.SSLContext
) -> _Client:
    timeout = anthropic.Timeout(IDLE_SECONDS, connect=_CONNECT_SECONDS)
    http = anthropic.DefaultAsyncHttpxClient(
        verify=certificates, timeout=timeout, event_hooks={"response": [bound_response]}
    )
    if cloud is None:
        return anthropic.AsyncAnthropic(
            auth_token=gateway_token(base_url),
            base_url=base_url,
            max_retries=0,
            timeout=timeout,
            http_client=http,
        )
    if cloud is BEDROCK:
        return anthropic.AsyncAnthropicBedrock(
            base_url=base_url, max_retries=0, timeout=timeout, http_client=http
        )
    return anthropic.AsyncAnthropicVertex(
        region=os.environ.get("CLOUD_ML_REGION") or "global",
        access_token=os.environ.get("CLOUDSDK_AUTH_ACCESS_TOKEN") or None,
        base_url=base_url,
        max_retries=0,
        timeout=timeout,
        http_client=http,
    )


def _idle_clock() -> float:
    """Read a clock that stands while this thread works.

    So parsing what gathered during a nap does not count as a wait.
    """
    return time.monotonic() - time.thread_time()


async def _read_to_end(stream: AsyncIterator[object]) -> None:
    """Drain the stream, so that the next request can use its socket. The response is whole."""
    with suppress(TimeoutError, anthropic.APIError, ValueError):
        async with asyncio.timeout(_LINGER_SECONDS):
            while await anext(stream, None) is not None:
                pass


class _BoundedStream(httpx2.AsyncByteStream):
    """Fails a response that grows past `MAX_BYTES`, and passes it on in whole events.

    An unfinished event is held back, since the SDK copies all of it again for each piece.
    """

    def __init__(self, stream: httpx2.AsyncByteStream, has_events: bool) -> None:
        self._stream = stream
        self._has_events = has_events

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size, held, tail = 0, list[bytes](), b""
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_BYTES:
                raise ModelError(
                    f"The server sent a response of over {MAX_BYTES >> 20} MB",
                    "Check --base-url or ANTHROPIC_BASE_URL.",
                )
            held.append(chunk)
            if not self._has_events or _ends_an_event(tail, chunk):
                yield b"".join(held)
                held.clear()
            tail = (tail + chunk[-3:])[-3:]
        if held:
            yield b"".join(held)

    async def aclose(self) -> None:
        await self._stream.aclose()


def _ends_an_event(before: bytes, chunk: bytes) -> bool:
    return any(end in before[1 - len(end) :] + chunk for end in _EVENT_ENDS)


async def bound_response(response: httpx2.Response) -> None:
    """Limit the size of a response's body. This is a hook for the HTTP client."""
    if isinstance(response.stream, httpx2.AsyncByteStream):
        headers = response.headers
        is_sse = headers.get("content-type", "").startswith("text/event-stream")
        response.stream = _BoundedStream(
            response.stream, is_sse and "content-encoding" not in headers
        )
