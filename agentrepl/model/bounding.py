"""An end to a response that has none. The SDK would keep all of it in memory."""

from collections.abc import AsyncIterator

import httpx2

from agentrepl.model.protocol import ModelError

MAX_BYTES = 32 * 1024 * 1024  # several times the stream of the longest answer


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_BYTES:
                raise ModelError(
                    f"The server sent a response of over {MAX_BYTES >> 20} MB",
                    "Check --base-url or ANTHROPIC_BASE_URL.",
                )
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def bound(response: httpx2.Response) -> None:
    """A client's hook for responses."""
    if isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _Bounded(response.stream)
