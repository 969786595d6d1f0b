"""An end to a response that has none. The SDK would keep all of it in memory."""

from collections.abc import AsyncIterator

import httpx2

from agentrepl.model.protocol import ModelError

MAX_BYTES = 32 * 1024 * 1024  # several times the stream of the longest answer
_EVENT_ENDS = (b"\n\n", b"\r\r", b"\r\n\r\n")


class _Bounded(httpx2.AsyncByteStream):
    """An unfinished event is held back, since the SDK copies all of it again for each piece."""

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


async def bound(response: httpx2.Response) -> None:
    """A client's hook for responses."""
    if isinstance(response.stream, httpx2.AsyncByteStream):
        headers = response.headers
        is_sse = headers.get("content-type", "").startswith("text/event-stream")
        response.stream = _Bounded(response.stream, is_sse and "content-encoding" not in headers)
