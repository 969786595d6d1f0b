"""The agent as an interface sees it: prompts go in, events come out, and a turn can be stopped."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Self

from agentrepl.agent import resuming
from agentrepl.agent.approval import Approver
from agentrepl.agent.briefing import may_offer_skills
from agentrepl.agent.conversation import Conversation, Setup
from agentrepl.agent.loop import Loop
from agentrepl.agent.oversight import Oversight
from agentrepl.agent.own_line import OwnCommand
from agentrepl.agent.preparation import Preparation
from agentrepl.agent.prompts import Prompts
from agentrepl.agent.serving import Serving
from agentrepl.agent.spending import Spending
from agentrepl.agent.switching import Switching
from agentrepl.agent.tracking import Tracker
from agentrepl.agent.undoing import Undoing
from agentrepl.agent.writers import PausingApprover, Writers
from agentrepl.changes.objects import Objects
from agentrepl.config.settings import HookSettings
from agentrepl.events import (
    Emit,
    Event,
    ModeChanged,
    Renamed,
    ViewChanged,
)
from agentrepl.instructions import skill_tool
from agentrepl.instructions.library import Library
from agentrepl.model.claude import ClaudeModel
from agentrepl.model.history import History
from agentrepl.model.protocol import Model
from agentrepl.model.scrub import scrub
from agentrepl.policy.audit import AuditEntry, AuditLog
from agentrepl.policy.decision import Mode
from agentrepl.policy.judge import Policy
from agentrepl.policy.permissions import Permissions
from agentrepl.servers.server import Server
from agentrepl.store.log import Log
from agentrepl.store.outputs import KeptOutputs
from agentrepl.tools.jobs import Job
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.state import ToolState
from agentrepl.tools.workspace import Workspace


class Agent:
    """Use it from the event loop. `emit` may call `submit` and `interrupt`."""

    def __init__(
        self,
        *,
        model: Model,
        workspace: Workspace,
        tools: Sequence[ToolSpec],
        mode: Mode,
        approver: Approver | None,
        emit: Emit,
        system: str | None = None,
        permissions: Permissions | None = None,
        audit: AuditLog | None = None,
        confirm_timeout_seconds: float = 0,
        snapshots: Objects | None = None,
        log: Log | None = None,
        can_switch: bool = False,
        reads_instructions: bool = False,
        servers: Sequence[Server] = (),
        hooks: Mapping[str, HookSettings] | None = None,
    ) -> None:
        """With a `log`, it goes on from that one's past and adds to it. The caller closes it."""
        self.log = log
        self.can_switch = can_switch  # whoever opened it will open its `sequel`
        self.sequel: resuming.Sequel | None = None
        self._listener = emit
        past = log.past.events if log else []
        seqs = itertools.count(max((event.seq for event in past), default=0) + 1)
        state = ToolState(workspace, KeptOutputs(log.folder) if log else None)
        self.permissions = permissions or Permissions()
        self.spending = Spending(past)
        self.library = Library(
            workspace.root,
            lambda path: self._oversight.policy.forbids_reading(path),
            emit,  # what is wrong with a file is not part of the conversation
            is_open=reads_instructions,
        )
        self._oversight = Oversight(
            Policy(mode, workspace, lambda path: state.owns(path) or self.library.bundles(path)),
            self.permissions,
            audit,
            confirm_timeout_seconds,
            log.id if log else None,
            tell=lambda notice: self._conversation.emit(notice),
        )
        by_name = {spec.name: spec for spec in tools}
        if reads_instructions and "read" in by_name and may_offer_skills(past):
            by_name[skill_tool.NAME] = skill_tool.skill_tool(self.library.skills)
        tracker = Tracker(
            state, workspace, snapshots, past, lambda notice: self._conversation.emit(notice)
        )
        writers = Writers()
        approver = PausingApprover(approver, writers) if approver else None
        self._setup = Setup(
            model,
            workspace,
            by_name,
            self._oversight,
            approver,
            self._hear,
            tracker,
            seqs,
            writers,
            hooks=hooks or {},
            library=self.library,
        )
        self._conversation = Conversation(self._setup, state)
        self.budget, self.window = self._setup.budget, self._setup.window
        self.undoing = Undoing(self._conversation, past)
        self._conversation.recall(past)
        self.switching = (
            Switching(self._conversation, model, past) if isinstance(model, ClaudeModel) else None
        )
        self.serving = Serving(servers, self._conversation, by_name, past)
        self._preparation = Preparation(
            self._conversation, self.library, self.serving, self.undoing, log, system
        )
        self.prompts = Prompts(self._conversation, self.library, self._preparation.tell_news)
        self._loop = Loop(self._conversation, self.prompts, self._preparation)

    async def __aenter__(self) -> Self:
        self._oversight.check_sandbox()
        await self.undoing.recover()
        return self

    async def __aexit__(self, *_: object) -> None:
        async with AsyncExitStack() as afterwards:
            afterwards.push_async_callback(self.serving.aclose)
            afterwards.push_async_callback(self._setup.model.aclose)
            afterwards.push_async_callback(self._setup.tracker.aclose)
            afterwards.push_async_callback(self._oversight.aclose)
            afterwards.push_async_callback(self._conversation.state.aclose)
            afterwards.push_async_callback(self._preparation.aclose)
            self.interrupt()
            await self.wait()

    @property
    def busy(self) -> bool:
        return self._loop.busy

    @property
    def history(self) -> History:
        return self._conversation.history

    @property
    def mode(self) -> Mode:
        return self._oversight.policy.mode

    @property
    def jobs(self) -> Mapping[str, Job]:
        return self._conversation.state.jobs

    def tell_later(self, note: str) -> None:
        """Tell the model something with its next request."""
        self._preparation.notes.append(note)

    def set_mode(self, mode: Mode) -> None:
        """It holds from the next decision on, and for the questions that are waiting."""
        if mode is not self.mode:
            self._oversight.set_mode(mode)
            self._conversation.emit(ModeChanged(mode.value))

    def record(self, event: Renamed | ViewChanged) -> None:
        """Add to the conversation something that the user did to it."""
        self._conversation.emit(event)

    async def audit_trail(self, limit: int) -> list[AuditEntry]:
        """This conversation's last decisions, oldest first. Raises `OSError`."""
        return await self._oversight.trail(limit)

    async def warm_up(self) -> None:
        await self._preparation.warm_up()

    async def wait(self) -> None:
        await self._loop.wait()

    def submit(self, text: str) -> None:
        """Start a turn, or queue the prompt for the next step of this one. Blanks are ignored."""
        if text.strip():
            self._loop.submit(scrub(text))

    def run_command(self, command: str) -> None:
        """The user's own, so it runs unasked: now, or at the next step. It starts no request."""
        self._loop.submit(OwnCommand(scrub(f"!{command}")))

    def compact(self, focus: str = "") -> None:
        """While idle, with a history that `can_compact`. It is a turn, with no prompt."""
        self._loop.compact(focus)

    def interrupt(self) -> None:
        self._loop.interrupt()

    def _hear(self, event: Event) -> None:
        notice = self.log.append(event) if self.log else None
        self.undoing.hear(event)
        self.spending.hear(event)
        self._listener(event)
        if notice:
            self._conversation.emit(notice)
