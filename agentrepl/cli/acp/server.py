"""Answers an editor's requests on stdin, and opens and closes its conversations."""

import asyncio
import os
import signal
import stat
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from attrs import evolve

from agentrepl import __version__
from agentrepl.agent.session import LocalSession
from agentrepl.cli import first_run
from agentrepl.cli.acp.conversation import EditorConversation
from agentrepl.cli.conversations import first_mode, has_key, model_for
from agentrepl.cli.gc_tuning import finish_loading
from agentrepl.cli.logs import backlog
from agentrepl.cli.options import Options
from agentrepl.cli.project import Project, flag_rules, open_project
from agentrepl.cli.wiring import make_session
from agentrepl.core.approval import Approver
from agentrepl.core.config.settings import McpSettings
from agentrepl.core.events import Level, Noticed
from agentrepl.core.fs.workspace import added_folder_problem
from agentrepl.core.json_data import MAX_MESSAGE_BYTES, Json
from agentrepl.core.json_rpc import ACP_VERSION, CANCEL_REQUEST, Connection, ErrorCode, RpcError
from agentrepl.core.runtime.errors import UsageError, tell
from agentrepl.core.runtime.event_loop import handling_signals, stopping_at_crash
from agentrepl.model.provider import RemoteModel
from agentrepl.store import index
from agentrepl.store.log import Log
from agentrepl.tools.mcp.declarations import ServerDeclaration
from agentrepl.ui.plain.stdio import LineWriter
from agentrepl.view.formatters.registry import Registry

_Value = TypeVar("_Value")

_PAGE = 100  # conversations in one reply to `session/list`
_LAST_WORDS_SECONDS = 1.0  # how long a stalled reader is waited for at the end
_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": True},
    "sessionCapabilities": {"list": {}, "resume": {}, "close": {}, "additionalDirectories": {}},
}


def serve(options: Options) -> int:
    """Serve until the editor hangs up, and return the exit code. Raises `UsageError`."""
    server = EditorServer(options)
    try:
        kind = os.fstat(0).st_mode
        source, sink = os.dup(0), os.dup(1)
    except OSError:
        kind = 0
    if not (stat.S_ISFIFO(kind) or stat.S_ISSOCK(kind)):
        raise UsageError(
            "acp is for an editor, which sends it messages through a pipe. "
            "Put `agentrepl acp` in your editor's settings as a custom agent."
        )
    with open(os.devnull, "rb+") as nothing:
        os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)  # where a stray print does no harm
    finish_loading()
    return asyncio.run(server.run(source, sink))


class EditorServer:
    """Holds the open conversations, and hands each message to the one that it names."""

    _connection: Connection

    def __init__(self, options: Options) -> None:
        self._options = options
        self._rules = flag_rules(options.allow, options.deny)
        self._open: dict[str, EditorConversation] = {}
        # Held while a conversation is loaded or closed, as its log can be open only once.
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._methods: dict[str, Callable[[Json], Awaitable[Json]]] = {
            "initialize": self._initialize,
            "authenticate": self._authenticate,
            "session/new": self._new,
            "session/load": lambda params: self._reopen(params, replays=True),
            "session/resume": lambda params: self._reopen(params, replays=False),
            "session/list": self._list,
            "session/close": self._close,
            "session/prompt": self._prompt,
            "session/set_mode": self._set_mode,
            "session/set_config_option": self._set_option,
        }

    async def run(self, source: int, sink: int) -> int:
        """Serve on two file descriptors, and close every conversation at the end."""
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(MAX_MESSAGE_BYTES)
        pipe, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(source, "rb", 0)
        )
        writer = LineWriter(sink, "ascii", lambda _: pipe.close())
        self._connection = Connection(reader, lambda line: writer.write(line.decode()), self)
        signals = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
        with stopping_at_crash(pipe.close), handling_signals(dict.fromkeys(signals, pipe.close)):
            try:
                cause = await self._connection.run()
                is_cut_short = not pipe.is_closing()
            finally:
                pipe.close()
                await asyncio.gather(*(each.aclose() for each in self._open.values()))
            with suppress(TimeoutError):
                await asyncio.wait_for(writer.drain(), _LAST_WORDS_SECONDS)
        if is_cut_short:
            tell(f"Stopped serving the editor: {cause}.")
        return int(is_cut_short)

    async def on_request(self, method: str, params: Json) -> Json:
        if method not in self._methods:
            raise RpcError(ErrorCode.METHOD_NOT_FOUND, f"agentrepl has no method {method}.")
        try:
            return await self._methods[method](params)
        except UsageError as error:
            raise RpcError(ErrorCode.INVALID_PARAMS, str(error)) from error

    def on_notification(self, method: str, params: Json) -> None:
        is_stop = method == "session/cancel"
        if method == CANCEL_REQUEST:  # any other request is short, and gets its usual reply
            asked, params = self._connection.unanswered(params.get("requestId"))
            is_stop = asked == "session/prompt"
        if is_stop and (conversation := self._open.get(str(params.get("sessionId")))):
            conversation.cancel()

    def on_noise(self, line: bytes) -> None:
        tell(f"Ignored a line that is no JSON-RPC message: {line[:80]!r}")

    async def _initialize(self, _: Json) -> Json:
        return {
            "protocolVersion": ACP_VERSION,
            "agentInfo": {"name": "agentrepl", "version": __version__},
            "agentCapabilities": _CAPABILITIES,
            "authMethods": [],
        }

    async def _authenticate(self, params: Json) -> Json:
        """Refuse the method, since it must be one that `initialize` offered, and that has none."""
        raise UsageError(
            f"agentrepl has no sign-in called {_field(params, 'methodId', str)}. It takes a key, "
            "such as ANTHROPIC_API_KEY, from the environment that the editor starts it with."
        )

    async def _new(self, params: Json) -> Json:
        log = Log()
        return {"sessionId": log.id, **await self._start(params, lambda: log, replays=False)}

    async def _reopen(self, params: Json, *, replays: bool) -> Json:
        name = _field(params, "sessionId", str)
        async with self._locks[name]:
            if all(each.id != name for each in await asyncio.to_thread(_stored, name)):
                raise RpcError(ErrorCode.NOT_FOUND, f"No conversation has the id {name}.")
            _folder(params)
            if name in self._open:
                await self._open[name].aclose()
                del self._open[name]
            return await self._start(params, lambda: Log.resume(name), replays=replays)

    async def _start(self, params: Json, open_log: Callable[[], Log], *, replays: bool) -> Json:
        """Open a conversation in the folder that the editor names, and return its menus."""
        servers = list(_mcp_servers(params))
        project = await asyncio.to_thread(self._open_project, params)
        log = await asyncio.to_thread(open_log)
        with ExitStack() as on_failure:
            on_failure.callback(log.close)
            model = await asyncio.to_thread(self._make_model, project, log)
            mode, about_mode = first_mode(self._options, project, log)

            def make(approver: Approver) -> LocalSession:
                return make_session(
                    project, log, model, mode, approver, self._options, editors_servers=servers
                )

            registry = Registry(tools=project.configuration.settings.tools)
            conversation = EditorConversation(self._connection, log, make, registry)
            on_failure.pop_all()
        warnings = [Noticed(text, Level.WARNING) for text in project.configuration.notices]
        past = backlog(log, project.workspace.root).events()
        try:
            await conversation.open(past, [*warnings, *about_mode], replays=replays)
        except BaseException:
            await conversation.aclose()
            raise
        self._open[log.id] = conversation
        if request := asyncio.current_task():  # an editor drops updates that precede the reply
            request.add_done_callback(lambda _: conversation.announce())
        return conversation.choices.describe()

    def _open_project(self, params: Json) -> Project:
        names = _field(params, "additionalDirectories", list, [])
        added = [_absolute(name, "additionalDirectories") for name in names]
        for folder in added:
            if cause := added_folder_problem(folder):
                raise UsageError(f"Cannot add {folder} to the workspace: {cause}.")
        return open_project(folder=_folder(params), given=self._rules, added=added)

    def _make_model(self, project: Project, log: Log) -> RemoteModel:
        options, settings = self._options, project.configuration.settings
        with project.configuration.checked():
            if not (log.metadata.agent or has_key(options, project, log.metadata.model)):
                raise UsageError(first_run.no_key_message(first_run.find_providers(settings)))
            if model := model_for(options, project, log):
                return model
        raise UsageError(
            f"This conversation is with {log.metadata.agent}. Resume it: agentrepl -r {log.id}"
        )

    async def _list(self, params: Json) -> Json:
        folder = _absolute(params["cwd"], "cwd") if params.get("cwd") else None
        cursor = _field(params, "cursor", str, "0")
        if not (cursor.isdecimal() and len(cursor) < 10):
            raise UsageError("cursor should be the nextCursor of an earlier reply.")
        start, end = int(cursor), int(cursor) + _PAGE
        listings = await asyncio.to_thread(index.listings, folder, most=end + 1)
        sessions = [
            {
                "sessionId": each.id,
                "cwd": each.folder,
                "title": each.label(200),
                "updatedAt": datetime.fromtimestamp(each.modified, UTC).isoformat(),
            }
            for each in listings[start:end]
            if each.folder
        ]
        return {"sessions": sessions, **({"nextCursor": str(end)} if listings[end:] else {})}

    async def _close(self, params: Json) -> Json:
        async with self._locks[name := _field(params, "sessionId", str)]:
            await self._named(params).aclose()
            del self._open[name]
        finish_loading(frees_old=True)
        return {}

    async def _prompt(self, params: Json) -> Json:
        return {"stopReason": await self._named(params).prompt(_field(params, "prompt", list))}

    async def _set_mode(self, params: Json) -> Json:
        await self._named(params).choices.choose("mode", _field(params, "modeId", str))
        return {}

    async def _set_option(self, params: Json) -> Json:
        choices = self._named(params).choices
        await choices.choose(_field(params, "configId", str), _field(params, "value", str))
        return {"configOptions": choices.options()}

    def _named(self, params: Json) -> EditorConversation:
        name = _field(params, "sessionId", str)
        if name not in self._open:
            raise RpcError(ErrorCode.NOT_FOUND, f"The conversation {name} is not open. Load it.")
        return self._open[name]


def _stored(start: str) -> Sequence[index.LogListing]:
    return index.listings(prefix=start, most=2)


def _field(fields: object, name: str, kind: type[_Value], default: _Value | None = None) -> _Value:
    """Return a field of a request, or raise `UsageError`. One with no default is required."""
    value = fields.get(name) if isinstance(fields, dict) else None
    value = default if value is None else value
    if not isinstance(value, kind):
        raise UsageError(f"{name} should be {'a list' if kind is list else 'a string'}.")
    return value


def _absolute(path: object, name: str) -> Path:
    if not (isinstance(path, str) and os.path.isabs(path)) or "\0" in path:
        raise UsageError(f"{name} takes an absolute path, not {path!r}.")
    return Path(os.path.realpath(path))


def _folder(params: Json) -> Path:
    if not os.path.isdir(folder := _absolute(params.get("cwd"), "cwd")):
        raise UsageError(f"There is no folder {folder}. Open one that exists.")
    return folder


def _mcp_servers(params: Json) -> Iterator[ServerDeclaration]:
    """Yield the editor's servers. One that cannot be used says why in the conversation."""

    def pairs(entry: object, name: str) -> dict[str, str]:
        listed = _field(entry, name, list, [])
        return {_field(each, "name", str): _field(each, "value", str) for each in listed}

    for entry in _field(params, "mcpServers", list, []):
        name, is_sse = _field(entry, "name", str), entry.get("type") == "sse"
        server = ServerDeclaration(
            name, "the editor", McpSettings(), is_sse=is_sse, is_literal=True
        )
        try:
            settings = McpSettings(
                command=_field(entry, "command", str, ""),
                args=tuple(map(str, _field(entry, "args", list, []))),
                env=pairs(entry, "env"),
                url=_field(entry, "url", str, ""),
                headers=pairs(entry, "headers"),
            )
        except UsageError as error:
            yield evolve(server, problem=str(error).removesuffix("."))
        else:
            yield evolve(server, settings=settings)
