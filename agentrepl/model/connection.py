"""The SDK's client, sending one request at a time and never retrying unseen."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import anthropic

from agentrepl.calls import Json
from agentrepl.model.failures import explain_connection_error, explain_status_error
from agentrepl.model.protocol import ModelError, PassingError

IDLE_SECONDS = 120.0  # the API sends pings while it has nothing else to say
_CONNECT_SECONDS = 10.0
_LINGER_SECONDS = 0.25

# Without a handler, the SDK's warnings would be printed over the screen.
logging.getLogger("anthropic").addHandler(logging.NullHandler())


class Connection:
    def __init__(self, model: str, base_url: str | None) -> None:
        timeout = anthropic.Timeout(IDLE_SECONDS, connect=_CONNECT_SECONDS)
        self._client = anthropic.AsyncAnthropic(base_url=base_url, max_retries=0, timeout=timeout)
        self._model = model
        self._host = self._client.base_url.netloc.decode()
        self._has_answered = False

    async def aclose(self) -> None:
        await self._client.close()

    async def stream(self, body: bytes, receive: Callable[[Json], None]) -> None:
        task = asyncio.create_task(self._explained(body, receive))
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            # The HTTP stack can swallow a cancellation that meets one of its own, so insist.
            while task.cancel():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([task], timeout=0.02)
            if not task.cancelled():
                task.exception()
            raise
        task.result()

    async def _explained(self, body: bytes, receive: Callable[[Json], None]) -> None:
        self._check_key()
        try:
            await self._send(body, receive)
        except anthropic.APIStatusError as error:
            raise explain_status_error(error, self._model, self._host) from error
        except anthropic.APIConnectionError as error:
            raise explain_connection_error(error, self._host, self._has_answered) from error
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise PassingError("The server sent a garbled response") from error
        except anthropic.AnthropicError as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise ModelError(cause, "Check your credentials.") from error

    def _check_key(self) -> None:
        key = (self._client.api_key or self._client.auth_token or "").strip()
        if not key and not self._client.credentials:
            raise ModelError("There is no API key", "Set ANTHROPIC_API_KEY and start again.")
        if not (key.isascii() and key.isprintable()):
            raise ModelError(
                "The API key holds a line break or an unusual character",
                "Copy it into ANTHROPIC_API_KEY again.",
            )

    async def _send(self, body: bytes, receive: Callable[[Json], None]) -> None:
        # `messages.create` walks and encodes the whole history for each request, and builds a
        # typed object for each event. `post` takes bytes and gives plain JSON.
        stream = await self._client.post(
            "/v1/messages",
            content=body,
            cast_to=object,
            stream=True,
            stream_cls=anthropic.AsyncStream[object],
        )
        self._has_answered = True
        async with stream:
            while (event := await anext(stream, None)) is not None:
                if not isinstance(event, dict):
                    raise PassingError("The server sent a garbled response")
                receive(event)
                if event.get("type") == "message_stop":
                    return await _read_to_end(stream)
        return None


async def _read_to_end(stream: AsyncIterator[object]) -> None:
    """So that the next request can use the same socket. The response is whole in any case."""
    with suppress(TimeoutError, anthropic.APIError, ValueError):
        async with asyncio.timeout(_LINGER_SECONDS):
            while await anext(stream, None) is not None:
                pass
