"""Claude, over the Messages API. The SDK takes over a second to import, so a thread does that."""

import asyncio
import gc
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from agentrepl.calls import Json
from agentrepl.model.catalog import describe
from agentrepl.model.protocol import ModelError, ModelRequest, encode
from agentrepl.model.scrub import scrub

if TYPE_CHECKING:
    from agentrepl.model.connection import Connection

_CACHED = {"type": "ephemeral"}


class BadBaseUrl(ValueError):
    """The message is one line for the user."""


class ClaudeModel:
    """`base_url` defaults to `ANTHROPIC_BASE_URL`. A malformed one raises `BadBaseUrl`."""

    def __init__(
        self, name: str, *, base_url: str | None = None, max_tokens: int | None = None
    ) -> None:
        self.name = scrub(name)
        self._info = describe(name)
        self._max_tokens = max_tokens or self._info.max_tokens
        self._base_url = _choose_base_url(base_url)
        self._connection: Future[Connection] | None = None

    async def warm_up(self) -> None:
        with suppress(ModelError):
            await self._connect()

    async def stream(self, request: ModelRequest, receive: Callable[[Json], None]) -> None:
        try:
            connection = await self._connect()
        except ModelError:
            self._connection = None  # the user may mend the cause and send again
            raise
        await connection.stream(self._body(request), receive)

    async def aclose(self) -> None:
        """A connection that is still being made has no socket yet, and is not waited for."""
        connection, self._connection = self._connection, None
        if connection is None:
            return
        if not connection.done():
            gc.freeze()  # or exiting would take 300 ms to collect the half-imported SDK
        elif not connection.exception():
            await connection.result().aclose()

    async def _connect(self) -> "Connection":
        if self._connection is None:
            self._connection = Future()
            self._connection.set_running_or_notify_cancel()  # so no waiter can cancel it
            # A daemon, unlike the loop's executor, does not hold up a user who quits at once.
            threading.Thread(target=self._load, args=(self._connection,), daemon=True).start()
        if self._connection.done():
            return self._connection.result()
        return await asyncio.wrap_future(self._connection)

    def _load(self, connection: "Future[Connection]") -> None:
        try:
            with nullcontext() if "anthropic" in sys.modules else _sparing_other_threads():
                from agentrepl.model.connection import Connection

                made = Connection(self.name, self._base_url)
        except Exception as error:  # noqa: BLE001 (it is raised in the thread that waits)
            cause = f"Could not set up the API client: {' '.join(str(error).split()).rstrip('.')}"
            connection.set_exception(
                ModelError(cause, "Check your credentials and proxy settings.")
            )
        else:
            connection.set_result(made)

    def _body(self, request: ModelRequest) -> bytes:
        fields: dict[str, object] = {
            "model": self.name,
            "max_tokens": self._max_tokens,
            "stream": True,
            "cache_control": _CACHED,
        }
        if self._info.adaptive_thinking:
            fields["thinking"] = {"type": "adaptive", "display": "summarized"}
        if request.tools:
            fields["tools"] = [{**tool, "eager_input_streaming": True} for tool in request.tools]
            if not request.may_call:
                fields["tool_choice"] = {"type": "none"}
        if request.system.strip():
            fields["system"] = [{"type": "text", "text": request.system, "cache_control": _CACHED}]
        messages = b",".join([message.encoded for message in request.messages])
        return b"".join([encode(fields)[:-1], b',"messages":[', messages, b"]}"])


@contextmanager
def _sparing_other_threads() -> Iterator[None]:
    """A collection during the import would stall the screen for tens of milliseconds."""
    interval, was_collecting = sys.getswitchinterval(), gc.isenabled()
    sys.setswitchinterval(0.001)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        sys.setswitchinterval(interval)
        if was_collecting:
            gc.enable()


def _choose_base_url(given: str | None) -> str | None:
    """None leaves the choice to the SDK, which knows the profile's."""
    url = given or os.environ.get("ANTHROPIC_BASE_URL")
    if url is None:
        return None
    url = url.strip() or "https://api.anthropic.com"  # the SDK would take an empty one as it is
    if not _is_usable(url):
        source = "--base-url" if given else "ANTHROPIC_BASE_URL"
        shown = re.sub(r"[^/]*@", "", url)
        raise BadBaseUrl(
            f"{source} must look like https://HOST or http://HOST:PORT, not {shown!r}."
        )
    # The SDK adds this path itself.
    return re.sub(r"(?<!/)(/v1(/messages)?)?/*$", "", url, count=1)


def _is_usable(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return (
        has_address and parts.scheme in ("http", "https") and url.isprintable() and " " not in url
    )
