"""Posts a request once and reads its server-sent events, for any provider.

httpx2 is slow to import, so a thread loads it, and only code that runs after that may name it.
"""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, TypeVar

from agentrepl import __version__
from agentrepl.core.json_data import Json, parse_finite
from agentrepl.core.runtime.cancellation import cancel_until_done
from agentrepl.core.runtime.threads import in_background
from agentrepl.model.errors import ModelServer, explain_lost_connection, explain_status
from agentrepl.model.protocol import GarbledResponse, ModelError, phrase_of

if TYPE_CHECKING:
    import httpx2

_T = TypeVar("_T")
OnChunk = Callable[[Json], None]
IsLast = Callable[[Json], bool]

DONE: Json = {"type": "[DONE]"}  # the chunk that stands for `data: [DONE]`
LISTING_SECONDS = 5.0

_LINGER_SECONDS = 0.25
_NAP_SECONDS = 0.016
_AT_HAND_SECONDS = 0.0005  # an event that comes sooner had already arrived
_UNHURRIED_AFTER_SECONDS = 0.25


class Transport:
    """Talks to one server. It never retries and follows no redirect, and fails by `ModelError`.

    `headers` go with every request, and hold the key. Making one loads and opens nothing.
    """

    def __init__(
        self, server: ModelServer, headers: Mapping[str, str], timeout_seconds: float | None = None
    ) -> None:
        self.server = server
        self._headers = {
            "user-agent": f"agentrepl/{__version__}",
            "content-type": "application/json",
            **{name.lower(): value.strip() for name, value in headers.items()},
        }
        self._timeout_seconds = timeout_seconds
        self._client: Future[httpx2.AsyncClient] | None = None
        self._has_answered = False

    async def stream(
        self,
        path: str,
        model: str,
        body: bytes,
        on_chunk: OnChunk,
        is_last: IsLast = lambda chunk: chunk is DONE,
    ) -> None:
        """Post JSON, and pass on each event's JSON up to the one that `is_last`, or the end.

        An event that holds an error is raised instead. `model` is for the wording of errors.
        """
        await run_to_cancel(self._stream(path, model, body, on_chunk, is_last))

    async def get_json(
        self, path: str, body: Json | None = None, seconds: float = LISTING_SECONDS
    ) -> object:
        """Return the JSON of a request about models, such as for their list. A `body` is posted."""
        return await run_to_cancel(self._get_json(path, body, seconds))

    async def _get_json(self, path: str, body: Json | None, seconds: float) -> object:
        client = await self._connect()
        import httpx2

        method, url = "GET" if body is None else "POST", self._url(path)
        try:
            async with asyncio.timeout(seconds):
                response = await client.request(method, url, json=body, headers=self._headers)
            if response.is_success:
                return parse_finite(response.content)
            why = f"status {response.status_code}"
        except (httpx2.HTTPError, TimeoutError, ValueError, RecursionError):
            why = "no answer"
        raise ModelError(f"{self.server.host} did not list its models ({why})", "")

    async def warm_up(self) -> None:
        with suppress(ModelError):
            await self._connect()

    async def aclose(self) -> None:
        """Close the client. One still being made has no socket yet, and is not waited for."""
        client, self._client = self._client, None
        if client and client.done() and not client.exception():
            await client.result().aclose()

    def _url(self, path: str) -> str:
        return self.server.url.rstrip("/") + path

    def _load(self) -> "httpx2.AsyncClient":
        import httpx2

        from agentrepl.model.http_client import make_client

        check_key("".join(self._headers.values()), self.server)
        try:
            return make_client(self.server.url, self._timeout_seconds)
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            cause = f"Could not set up the API client: {phrase_of(error)}"
            raise ModelError(cause, "Check your proxy and certificate settings.") from error

    async def _connect(self) -> "httpx2.AsyncClient":
        client = self._client = self._client or in_background(self._load)
        try:
            return client.result() if client.done() else await asyncio.wrap_future(client)
        except ModelError:
            self._client = None  # the user may mend the cause and send again
            raise

    async def _stream(
        self, path: str, model: str, body: bytes, on_chunk: OnChunk, is_last: IsLast
    ) -> None:
        client = await self._connect()
        import httpx2

        url = self._url(path)
        try:
            async with client.stream("POST", url, content=body, headers=self._headers) as response:
                if not response.is_success:
                    said = _json_or_none(await response.aread())
                    status = response.status_code
                    raise explain_status(status, response.headers, said, model, self.server)
                self._has_answered = True
                async with aclosing(self._chunks(response, model)) as chunks:
                    await pass_on(chunks, on_chunk, is_last, self.server)
        except httpx2.HTTPError as error:
            raise self._lost(error) from error

    def _lost(self, error: Exception) -> ModelError:
        import httpx2

        timed_out = isinstance(error, httpx2.TimeoutException)
        return explain_lost_connection(
            error, self.server, timed_out=timed_out, has_answered=self._has_answered
        )

    async def _chunks(self, response: "httpx2.Response", model: str) -> AsyncGenerator[object]:
        import httpx2

        response.headers["content-type"] = "text/event-stream"  # not every gateway says so
        try:
            async for event in httpx2.EventSource(response, max_event_size=None):
                if not event.data or event.event == "ping":
                    continue
                chunk = DONE if event.data.strip() == "[DONE]" else _json_or_none(event.data)
                if event.event == "error" or _is_error(chunk):
                    raise explain_status(200, response.headers, chunk, model, self.server)
                yield chunk
        except httpx2.HTTPError as error:
            raise self._lost(error) from error


def _is_error(chunk: object) -> bool:
    return isinstance(chunk, dict) and (chunk.get("type") == "error" or bool(chunk.get("error")))


def check_key(key: str, server: ModelServer) -> None:
    """Raise `ModelError` if a header could not hold the key. The HTTP stack's would quote it."""
    if not (key.isascii() and key.isprintable()):
        raise ModelError(
            "The API key holds a line break or an unusual character",
            f"Copy it into {server.key_variable} again.",
        )


async def run_to_cancel(request: Coroutine[object, object, _T]) -> _T:
    """Run a request so that cancelling ends it, though the HTTP stack may swallow one cancel."""
    task = asyncio.create_task(request)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        await cancel_until_done(task)
        raise
    return task.result()


async def pass_on(
    chunks: AsyncIterator[object], on_chunk: OnChunk, is_last: IsLast, server: ModelServer
) -> None:
    """Pass on a stream's chunks, letting a few gather while they come thick and fast."""
    began, asked, is_empty = time.monotonic(), _idle_clock(), True
    async for chunk in chunks:
        if not isinstance(chunk, dict):
            raise GarbledResponse
        waited, is_empty = _idle_clock() - asked, False
        on_chunk(chunk)
        if is_last(chunk):
            return await _read_to_end(chunks)
        is_dense = _AT_HAND_SECONDS < waited < _NAP_SECONDS / 2
        if is_dense and time.monotonic() - began > _UNHURRIED_AFTER_SECONDS:
            await asyncio.sleep(_NAP_SECONDS)  # waking for an event costs more than reading it
        asked = _idle_clock()
    if is_empty:
        raise ModelError(
            f"The server's answer was not a {server.api} stream",
            f"Check {server.address_setting}, and any proxy.",
            max_attempts=3,
        )
    return None


def _idle_clock() -> float:
    """Read a clock that stands while this thread works.

    So parsing what gathered during a nap does not count as a wait.
    """
    return time.monotonic() - time.thread_time()


async def _read_to_end(chunks: AsyncIterator[object]) -> None:
    """Drain the stream, so that the next request can use its socket."""
    with suppress(TimeoutError, ModelError):  # the response is whole
        async with asyncio.timeout(_LINGER_SECONDS):
            async for _ in chunks:
                pass


def _json_or_none(source: str | bytes) -> object:
    try:
        return json.loads(source)
    except (ValueError, RecursionError):
        return None
