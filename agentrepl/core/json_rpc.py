"""Speaks JSON-RPC 2.0 with a message on each line, as both sides of the Agent Client Protocol do.

The protocol's own package takes a second to import, so only the tests use it, as the schema.
"""

import asyncio
import itertools
import json
import logging
import re
from collections.abc import Awaitable, Callable
from enum import IntEnum
from typing import Protocol

from agentrepl.core.json_data import TOO_MANY_BYTES, Json, limit_passed, nests_deeper, parse_finite
from agentrepl.core.text import scrub_json

ACP_VERSION = 1
CANCEL_REQUEST = "$/cancel_request"
_MAX_LEVELS = 100
_TOO_DEEP = f"The message nests past the limit of {_MAX_LEVELS} levels"
_SURROGATE = re.compile(rb"\\u[dD]")

_log = logging.getLogger(__name__)


class ErrorCode(IntEnum):
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL = -32603
    # The Agent Client Protocol adds these.
    AUTH_REQUIRED = -32000
    NOT_FOUND = -32002
    CANCELLED = -32800


class RpcError(Exception):
    """Holds an error reply. `request` raises it, and a handler raises it to send one."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code, self.data = code, data


class ConnectionLost(Exception):
    """Signals that no reply can come. The message gives the cause, with "it" for the other side."""


class Handler(Protocol):
    """Takes what the other side sends. Its methods are called in the order of the lines."""

    def on_request(self, method: str, params: Json) -> Awaitable[Json]:
        """Return what gives the result. Either step may raise `RpcError`."""

    def on_notification(self, method: str, params: Json) -> None: ...

    def on_noise(self, line: bytes) -> None:
        """Take a line that is no message."""


class Connection:
    """Sends and receives messages while `run` is awaited.

    `reader` should have `MAX_MESSAGE_BYTES` as its limit. `write` must not block or raise.
    """

    def __init__(
        self, reader: asyncio.StreamReader, write: Callable[[bytes], object], handler: Handler
    ) -> None:
        self._reader = reader
        self._write = write
        self._handler = handler
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json]] = {}
        self._answering: dict[asyncio.Future[Json], tuple[object, str, Json]] = {}
        self._lost = ""

    async def run(self) -> str:
        """Read until the input ends, and return the cause. Unanswered requests are cancelled."""
        cause = "it closed its output"
        try:
            while line := await self._reader.readline():
                if limit := limit_passed(line):
                    cause = f"it sent a message of {limit}"
                    break
                self._take(line)
                await asyncio.sleep(0)  # a reply is acted on before the next line, and keys are too
        except ValueError:
            cause = f"it sent a message of {TOO_MANY_BYTES}"
        except ConnectionError:
            pass
        finally:
            self._lost = cause
            for reply in self._waiting.values():
                if not reply.done():
                    reply.set_exception(ConnectionLost(cause))
            for task in self._answering:
                task.cancel()
            await asyncio.gather(*self._answering, return_exceptions=True)
        return cause

    async def request(self, method: str, params: Json, *, withdraws: bool = False) -> Json:
        """Send a request, and return its result. Raises `RpcError` or `ConnectionLost`.

        With `withdraws`, cancelling the wait also asks the other side to drop the request.
        """
        if self._lost:
            raise ConnectionLost(self._lost)
        number = next(self._ids)
        reply = self._waiting[number] = asyncio.Future[Json]()
        try:
            self._send(id=number, method=method, params=params)
            return await reply
        finally:
            del self._waiting[number]
            if withdraws and reply.cancelled() and not self._lost:
                self.notify(CANCEL_REQUEST, {"requestId": number})

    def unanswered(self, request_id: object) -> tuple[str, Json]:
        """Return the method and parameters of a request that we still owe a reply, or blanks."""
        for number, method, params in self._answering.values():
            if number == request_id:
                return method, params
        return "", {}

    def notify(self, method: str, params: Json) -> None:
        self._send(method=method, params=params)

    def _send(self, **fields: object) -> None:
        self._write(json.dumps(scrub_json({"jsonrpc": "2.0", **fields})).encode() + b"\n")

    def _take(self, line: bytes) -> None:
        if nests_deeper(message := _loaded(line), _MAX_LEVELS):
            message = self._refuse_deep(message)
        method, params, number = (message.get(key) for key in ("method", "params", "id"))
        params = params if isinstance(params, dict) else {}
        if isinstance(method, str) and "id" in message:
            self._answer(number, method, params)
        elif isinstance(method, str):
            try:
                self._handler.on_notification(method, params)
            except Exception as error:  # noqa: BLE001 (one message must not end the connection)
                _log.error("Handling %s crashed", method, exc_info=error)
        elif "id" in message and message.keys() & {"result", "error"}:
            reply = self._waiting.get(number) if isinstance(number, int) else None
            if reply and not reply.done():
                _resolve(reply, message)
        elif line.strip():
            self._handler.on_noise(line)

    def _refuse_deep(self, message: Json) -> Json:
        """Fail the request that a message makes or answers, so that nobody waits for ever."""
        if not isinstance(number := message.get("id"), int | str):
            return {}
        failure = {"id": number, "error": {"code": ErrorCode.INVALID_REQUEST, "message": _TOO_DEEP}}
        if "method" in message:
            self._send(**failure)
            return {}
        return failure

    def _answer(self, number: object, method: str, params: Json) -> None:
        def reply(task: asyncio.Future[Json]) -> None:
            del self._answering[task]
            error = RpcError(ErrorCode.CANCELLED, "Cancelled") if task.cancelled() else None
            if failure := error or task.exception():
                self._send(id=number, error=_error_fields(method, failure))
            else:
                self._send(id=number, result=task.result())

        try:
            task = asyncio.ensure_future(self._handler.on_request(method, params))
        except Exception as error:  # noqa: BLE001 (the other side waits for a reply)
            self._send(id=number, error=_error_fields(method, error))
        else:
            self._answering[task] = number, method, params
            task.add_done_callback(reply)


def parse_object(line: bytes) -> Json:
    """Return the object on a line, safe to store, or an empty one if there is none."""
    message = {} if limit_passed(line) else _loaded(line)
    return {} if nests_deeper(message, _MAX_LEVELS) else message


def _loaded(line: bytes) -> Json:
    """Return the object on a line however deep it nests, or an empty one if there is none."""
    try:
        message = parse_finite(line.decode(errors="replace"))
        message = scrub_json(message) if _SURROGATE.search(line) else message
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def _resolve(reply: asyncio.Future[Json], message: Json) -> None:
    error, result = message.get("error"), message.get("result")
    if error is None:
        reply.set_result(result if isinstance(result, dict) else {})
        return
    error = error if isinstance(error, dict) else {"message": error}
    code = error["code"] if isinstance(error.get("code"), int) else ErrorCode.INTERNAL
    reply.set_exception(RpcError(code, str(error.get("message", "error")), error.get("data")))


def _error_fields(method: str, error: BaseException) -> Json:
    if not isinstance(error, RpcError):
        _log.error("Handling %s crashed", method, exc_info=error)
        error = RpcError(ErrorCode.INTERNAL, f"Internal error ({type(error).__name__})")
    data = {} if error.data is None else {"data": error.data}
    return {"code": error.code, "message": str(error), **data}
