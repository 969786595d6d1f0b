"""Runs a conversation's commands in its sandbox, and decides which hosts they may reach."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

from attrs import Factory, define, evolve

from agentrepl.agent.approval.gate import Admitted, Rejected
from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.agent.conversation import Conversation
from agentrepl.core.decision import Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.events import ModelTold, NoteKind
from agentrepl.core.json_data import Json
from agentrepl.core.rules import PATH_TOOLS
from agentrepl.core.runtime.tasks import TaskSet
from agentrepl.core.runtime.threads import in_background
from agentrepl.policy.sandbox.bridge import Bridge
from agentrepl.policy.sandbox.bubblewrap import Sandbox
from agentrepl.policy.sandbox.proxy import host_and_port
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.shell.ports import holds_socket
from agentrepl.tools.shell.process import Process

_FIRST_LOOK_SECONDS, _LAST_LOOK_SECONDS = 0.1, 1.0
_BEGINS = """\
[Commands now run in a sandbox, mostly without asking the user.
- They can write only in the workspace and in /tmp, which is this conversation's own and which the \
file tools see too. Point caches and installs at one of those.
- They share one network, so a server that one starts is reached by the next, and by the user, at \
localhost. Stop a job with bash_kill: commands cannot signal one another.
- Other hosts are reached through the proxy in HTTPS_PROXY, and the user is asked about each. ssh \
and whatever else ignores the proxy has no network, and the user's keys are hidden.
- .git is read-only, except to a call that holds only plain git commands (add, commit, stash, \
switch, branch, merge and the like) and commands that read. Run tests in another call.
- For a command that needs more, such as git push, docker or a global install, set \
outside_sandbox. The user is then asked.]"""
_ENDS = "[Commands no longer run in the sandbox. What they kept in /tmp is not in the real /tmp.]"


@define(eq=False)
class SandboxedCommand:
    """Holds what a command is to be confined by, and which connections it has been refused."""

    admit: Callable[[Effects], Awaitable[Admitted | Rejected]]
    hidden: Sequence[Path] = ()
    repository: Path | None = None  # whose .git it may write in
    refused: dict[str, Rejected] = Factory(dict)  # by host and port
    session: int = 0
    # Whether it may connect, by host, and by port too where the address is not public.
    answers: dict[tuple[str, int], asyncio.Task[bool]] = Factory(dict)


class ConversationSandbox:
    """Connects one conversation, with its subagents, to its sandbox. Its owner must close it."""

    def __init__(self, sandbox: Sandbox, policy: LivePolicy) -> None:
        self.sandbox = sandbox
        self._policy = policy
        self._bridge: Bridge | None = None
        self._running: list[SandboxedCommand] = []
        self._approved: set[tuple[str, int]] = set()  # by the user's own answer
        self._tasks = TaskSet()
        self._looking: asyncio.Task[None] | None = None

    async def tell_model(self, conversation: Conversation) -> None:
        """Tell the model that the sandbox has begun or ended, unless its history says so."""
        policy = await self._policy.settled()
        told = conversation.history.latest_note(NoteKind.SANDBOX)
        due = _BEGINS if policy.confines else _ENDS if told else ""
        if due != told and "bash" in conversation.tools:
            conversation.emit(ModelTold(due, NoteKind.SANDBOX))

    def seeing_temp(self, spec: ToolSpec) -> ToolSpec:
        """Return a file tool for which /tmp is the sandbox's. Any other is returned as it is."""

        def parse_there(arguments: Json) -> Json:
            names = ("file_path", "path", "pattern" if spec.name == "glob" else "")
            return {
                name: self.sandbox.locate(value) if name in names and type(value) is str else value
                for name, value in arguments.items()
            }

        if not (self._policy.current.confines and spec.name in PATH_TOOLS):
            return spec
        return evolve(spec, parse=lambda arguments: spec.parse(parse_there(arguments)))

    async def start(
        self,
        command: SandboxedCommand,
        argv: Sequence[str],
        cwd: Path,
        launch: Callable[[Sequence[str]], Process],
    ) -> Process:
        """Have `launch` start a program in the sandbox. Raises `OSError`."""
        sandbox = self.sandbox
        if self._bridge is None:
            namespace = await asyncio.to_thread(sandbox.network)
            self._bridge = self._bridge or Bridge(namespace, self._may_connect)
        wrapping = in_background(
            partial(
                sandbox.wrap,
                argv,
                cwd=cwd,
                hidden=command.hidden,
                repository=command.repository,
                proxy=await self._bridge.variables(),
            )
        )
        try:
            await self._bridge.update_ports()
            wrapped = await asyncio.wrap_future(wrapping)
            started = launch(wrapped)
        except BaseException:
            wrapping.add_done_callback(
                lambda done: None if done.exception() else sandbox.release(done.result())
            )
            raise
        started.after_exit(lambda: sandbox.release(wrapped))
        command.session = started.pid
        self._running.append(command)
        self._tasks.start(self._follow(command, asyncio.wrap_future(sandbox.ending(wrapped))))
        if self._looking is None or self._looking.done():
            self._looking = self._tasks.start(self._look_for_ports(self._bridge))
        return started

    async def aclose(self) -> None:
        await self._tasks.cancel()
        if self._bridge:
            await self._bridge.aclose()

    async def _follow(self, command: SandboxedCommand, ending: Awaitable[None]) -> None:
        """Wait for a command's last process, and then withdraw its open questions."""
        try:
            await ending
        finally:
            self._running.remove(command)
            for answer in command.answers.values():
                answer.cancel()
            await asyncio.gather(*command.answers.values(), return_exceptions=True)

    async def _look_for_ports(self, bridge: Bridge) -> None:
        """Keep the ports up to date while commands run, less often the longer none has begun."""
        pause, newest = _FIRST_LOOK_SECONDS, None
        while self._running or newest:
            await asyncio.sleep(pause)
            before, newest = newest, self._running[-1] if self._running else None
            pause = (
                min(pause * 1.1, _LAST_LOOK_SECONDS) if newest is before else _FIRST_LOOK_SECONDS
            )
            with contextlib.suppress(OSError):  # the next command reports it
                await bridge.update_ports()

    async def _may_connect(self, client_port: int, host: str, port: int, private: str) -> bool:
        command = await self._command_at(client_port)
        if command not in self._running:
            return False
        key = host.rstrip("."), port if private else 0
        if key not in command.answers:
            effects = Effects(connects=host_and_port(host, port), reaches=private)
            command.answers[key] = asyncio.create_task(self._decide(command, key, effects))
        return await asyncio.shield(command.answers[key])

    async def _command_at(self, client_port: int) -> SandboxedCommand | None:
        """Return the command that a connection is from, or the newest if that cannot be told."""
        running = self._running[::-1]

        def find() -> SandboxedCommand:
            name = self.sandbox.network().socket_at(client_port)
            return next((each for each in running if holds_socket(each.session, name)), running[0])

        return await asyncio.to_thread(find) if len(running) > 1 else next(iter(running), None)

    async def _decide(
        self, command: SandboxedCommand, key: tuple[str, int], effects: Effects
    ) -> bool:
        async def verdict() -> Verdict:
            return (await asyncio.to_thread(self._policy.current.judge, effects)).verdict

        if key in self._approved and await verdict() is not Verdict.DENY:
            return True
        admission = await command.admit(effects)
        if isinstance(admission, Rejected):
            command.refused[effects.connects] = admission
            return False
        if admission.is_approved and not (await verdict()).runs_unasked:  # else a rule holds it
            self._approved.add(key)
        return True
