"""Starts an agent's program, opens a session with it, and keeps what that session offers."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple, Protocol

from attrs import evolve

from agentrepl import __version__
from agentrepl.agent.acp import opencode_rules
from agentrepl.agent.acp.calls import Release
from agentrepl.agent.acp.hook_server import HookServer
from agentrepl.agent.acp.profiles import HOOK_COMMAND, Profile
from agentrepl.core.fs.folders import state_folder
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.json_data import Json, at
from agentrepl.core.json_rpc import ACP_VERSION, Connection, ConnectionLost, ErrorCode, RpcError
from agentrepl.core.runtime.child_process import ChildProcess, StderrLog
from agentrepl.model.protocol import ModelError
from agentrepl.store.importers import fields

REPLY_SECONDS = 60.0  # for any request but a prompt
_CLOSING_SECONDS = 1.5  # for the agent to save its session and end its commands
_MAX_DETAIL_CHARACTERS = 300
MODE, MODEL, EFFORT = "mode", "model", "thought_level"  # the protocol's categories of options
_CAPABILITIES = {"_meta": {"terminal_output": True}}


class Listener(Protocol):
    def on_update(self, update: Json) -> None: ...

    def on_permission(self, request: Json) -> Awaitable[Json]: ...

    def on_hook(self, event: Json) -> Awaitable[Release]: ...


class Option(NamedTuple):
    """Holds something that can be chosen, such as the model."""

    id: str  # empty for an agent that has a method for each category instead
    current: str
    values: tuple[str, ...]


class AgentClient:
    """Talks to one agent. Its coroutines raise `ModelError`, whose text is the line to show.

    `on_change` is called when the options or the commands may have changed.
    """

    listener: Listener

    def __init__(self, profile: Profile, workspace: Workspace, warn: Callable[[str], None]) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.session_id = ""
        self.launches = 0
        self.options: dict[str, Option] = {}  # by category
        self.commands: list[Json] = []
        self.capabilities: Json = {}
        self.untrusted_hooks: list[Json] = []
        self._profile = profile
        self._folder, *self._added = workspace.folders
        self._warn = warn
        file_name = re.sub(r"[^\w-]", "_", profile.name)
        self._stderr = StderrLog(state_folder() / "acp" / f"{file_name}.log")
        self._hooks = HookServer(lambda event: self.listener.on_hook(event))
        self._running: tuple[ChildProcess, Connection, asyncio.Task[str]] | None = None
        self._connecting: asyncio.Task[None] | None = None
        self._has_made_noise = False

    @property
    def is_connected(self) -> bool:
        return bool(self.session_id and self._running and not self._running[2].done())

    async def connect(self, resumes: str) -> None:
        """Start the agent unless it runs, and resume that session if it can, or else open one.

        The work goes on even if this is cancelled.
        """
        if self._connecting is None or (self._connecting.done() and not self.is_connected):
            self._connecting = asyncio.create_task(self._connect(resumes))
            self._connecting.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._connecting)

    async def prompt(self, blocks: list[Json]) -> Json:
        params = {"sessionId": self.session_id, "prompt": blocks}
        return await self._request("session/prompt", params, is_timed=False)

    def cancel(self) -> None:
        if self._running:
            self._running[1].notify("session/cancel", {"sessionId": self.session_id})

    async def choose(self, category: str, value: str) -> None:
        """Set an option, unless it has that value or the agent lacks it."""
        option, session = self.options.get(category), {"sessionId": self.session_id}
        if option is None or option.current == value:
            return
        if option.id:
            params = {**session, "configId": option.id, "value": value}
            reply = await self._request("session/set_config_option", params)
        else:
            params = {**session, f"{category}Id": value}
            reply = await self._request(f"session/set_{category}", params)
        self.options[category] = option._replace(current=value)
        self._take_options(reply)

    async def trust_hook(self) -> None:
        """Have Codex record in its settings that it may run our hook."""
        params = {"cwd": str(self._folder), "hooks": self.untrusted_hooks}
        await self._request("_codex/hooks/trust", params)
        await self.stop()

    def kill(self) -> None:
        if self._running:
            self._running[0].kill()

    async def stop(self) -> None:
        """End the agent, and its commands with it. `connect` starts it again."""
        running, self._running, self.session_id = self._running, None, ""
        if running:
            process, _, reading = running
            reading.cancel()
            try:
                await asyncio.wait([reading])
            finally:
                await process.aclose(_CLOSING_SECONDS)

    async def aclose(self) -> None:
        if self._connecting and self._connecting.cancel():
            await asyncio.wait([self._connecting])
        try:
            await self.stop()
        finally:
            await self._hooks.aclose()

    def on_request(self, method: str, params: Json) -> Awaitable[Json]:
        if method != "session/request_permission":
            raise RpcError(ErrorCode.METHOD_NOT_FOUND, f"agentrepl does not offer {method}")
        return self.listener.on_permission(params)

    def on_notification(self, method: str, params: Json) -> None:
        update = fields.mapping(params, "update") if method == "session/update" else {}
        match update.get("sessionUpdate"):
            case "available_commands_update":
                self.commands = fields.items(update, "availableCommands")
                self.on_change()
            case "config_option_update":
                self._take_options(update)
            case "current_mode_update" if mode := self.options.get(MODE):
                self.options[MODE] = mode._replace(current=fields.text(update, "currentModeId"))
                self.on_change()
            # What comes before the session has its id is the replay of one that is being loaded.
            case str() if self.session_id and params.get("sessionId") == self.session_id:
                self.listener.on_update(update)

    def on_noise(self, line: bytes) -> None:
        self._stderr.add(line)
        if not self._has_made_noise:
            self._has_made_noise = True
            name, path = self._profile.name, self._stderr.path
            self._warn(f"{name} printed something that is not the protocol. It is kept in {path}.")

    async def _connect(self, resumes: str) -> None:
        await self.stop()
        try:
            await self._launch()
            await self._initialize()
            self.options = {}
            reply = await self._resume(resumes) if resumes else None
            reply = reply or await self._request("session/new", self._session_params())
            if not fields.text(reply, "sessionId"):
                raise self._failure("opened no session")
        except ModelError:
            await self.stop()
            raise
        self.session_id = reply["sessionId"]
        self._take_options(reply)

    async def _launch(self) -> None:
        profile = self._profile
        argv = [profile.command, *profile.args]
        try:
            variables = _variables_of(profile)
            if profile.has_opencode_rules:
                rules = opencode_rules.asking_rules(await self._own_rules(argv, variables))
                variables = _variables_of(
                    evolve(profile, json_env={opencode_rules.VARIABLE: rules})
                )
            variables |= self._hooks.start() if profile.has_hook else {}
            process = await ChildProcess.start(argv, self._folder, variables, self._stderr)
        except OSError as error:
            cause = f"{profile.command} cannot be started: {error.strerror or error}"
            raise ModelError(cause, profile.install_advice) from None
        self.launches += 1
        connection = Connection(process.stdout, process.write, self)
        self._running = process, connection, asyncio.create_task(connection.run())

    async def _own_rules(self, argv: list[str], variables: dict[str, str]) -> Json:
        try:
            async with asyncio.timeout(REPLY_SECONDS):
                settings = await opencode_rules.read_settings(argv, self._folder, variables)
        except (TimeoutError, ValueError, RecursionError):
            cause = f"{self._profile.name} did not list its rules, which ours must not weaken"
            raise ModelError(cause, "Run `opencode debug config` to see why.") from None
        if names := dict.fromkeys(opencode_rules.agents_that_allow(settings)):
            self._warn(
                f"Our rules and questions do not apply to what {self._profile.name}'s settings "
                f"allow its agent {', '.join(names)}. To have that wait, change allow to ask there."
            )
        rules = settings.get("permission", {})
        return rules if isinstance(rules, dict) else {"*": rules}

    async def _initialize(self) -> None:
        hello = {
            "protocolVersion": ACP_VERSION,
            "clientCapabilities": _CAPABILITIES,
            "clientInfo": {"name": "agentrepl", "version": __version__},
        }
        reply = await self._request("initialize", hello)
        if (version := reply.get("protocolVersion")) != ACP_VERSION:
            cause = f"{self._profile.name} speaks version {str(version)[:20]} of the protocol"
            raise ModelError(cause, f"agentrepl speaks version {ACP_VERSION}: update one of them.")
        self.capabilities = fields.mapping(reply, "agentCapabilities")
        if self._profile.hook_needs_trust:
            self.untrusted_hooks = await self._untrusted_hooks()

    async def _untrusted_hooks(self) -> list[Json]:
        """Return our hook unless Codex will run it. One that is not even listed is left blank."""
        listed: list[Json] = []
        with suppress(RequestRefused):
            reply = await self._request("_codex/hooks/list", {"cwd": str(self._folder)})
            listed = fields.items(reply, "hooks")
        ours = [each for each in listed if fields.text(each, "command") == HOOK_COMMAND]
        return [
            {key: fields.text(each, key) for key in ("key", "currentHash")}
            for each in ours or [{}]
            if each.get("trustStatus") != "trusted" or each.get("enabled") is False
        ]

    async def _resume(self, session_id: str) -> Json | None:
        if self._can("resume"):
            method = "session/resume"
        elif self.capabilities.get("loadSession"):
            method = "session/load"
        else:
            return None
        with suppress(RequestRefused):
            reply = await self._request(method, {**self._session_params(), "sessionId": session_id})
            return {**reply, "sessionId": session_id}
        return None

    def _session_params(self) -> Json:
        params: dict[str, object] = {"cwd": str(self._folder), "mcpServers": []}
        if self._added and self._can("additionalDirectories"):
            params["additionalDirectories"] = list(map(str, self._added))
        if self._profile.session_meta:
            params["_meta"] = self._profile.session_meta
        return params

    def _can(self, capability: str) -> bool:
        return at(self.capabilities, "sessionCapabilities", capability) is not None

    def _take_options(self, reply: Json) -> None:
        for category in (MODE, MODEL):
            if state := fields.mapping(reply, f"{category}s"):
                word, key = category.title(), "id" if category == MODE else "modelId"
                values = (
                    fields.text(each, key) for each in fields.items(state, f"available{word}s")
                )
                current = fields.text(state, f"current{word}Id")
                self.options[category] = Option("", current, tuple(values))
        if listed := fields.items(reply, "configOptions"):
            self.options.pop(EFFORT, None)  # the next model may have none
        for option in reversed(listed):  # of several in a category, the first counts
            groups = fields.items(option, "options")
            choices = [
                each for group in groups for each in fields.items(group, "options") or [group]
            ]
            self.options[fields.text(option, "category")] = Option(
                fields.text(option, "id"),
                fields.text(option, "currentValue"),
                tuple(fields.text(each, "value") for each in choices),
            )
        self.on_change()

    async def _request(self, method: str, params: Json, *, is_timed: bool = True) -> Json:
        if self._running is None:
            raise self._failure("is not running")
        (process, connection, _), profile = self._running, self._profile
        try:
            async with asyncio.timeout(REPLY_SECONDS if is_timed else None):
                return await connection.request(method, params)
        except TimeoutError:
            await self.stop()
            raise self._failure(f"did not answer in {REPLY_SECONDS:g} s, and was stopped") from None
        except ConnectionLost as error:
            cause = await process.why_it_ended() if process.stdout.at_eof() else str(error)
            raise self._failure(f"stopped: {cause}") from None
        except RpcError as error:
            if error.code != ErrorCode.AUTH_REQUIRED:
                raise RequestRefused(
                    f"{profile.name} failed: {_detail(error)}", self._advice
                ) from None
            await self.stop()  # it may read its credentials only when it starts
            how = f"Run `{profile.sign_in}`" if profile.sign_in else "Do that with its own program"
            advice = f"{how} in another terminal, and then send your prompt again."
            raise ModelError(f"{profile.name} needs you to sign in", advice) from None

    @property
    def _advice(self) -> str:
        return f"Send a prompt to try again. What it printed is in {self._stderr.path}."

    def _failure(self, what: str) -> ModelError:
        return ModelError(f"{self._profile.name} {what.rstrip('.')}", self._advice)


class RequestRefused(ModelError):
    """Signals that the agent answered with an error, and still runs."""


def _variables_of(profile: Profile) -> dict[str, str]:
    try:
        return profile.environment(os.environ)
    except ValueError as error:
        raise ModelError(f"{error} is not a JSON object", "Mend it or unset it.") from None


def _detail(error: RpcError) -> str:
    more = fields.text(error.data, "details") or fields.text(error.data, "message")
    words = f"{error}: {more}" if more and more not in str(error) else str(error)
    return " ".join(words.split())[:_MAX_DETAIL_CHARACTERS].rstrip(".")
