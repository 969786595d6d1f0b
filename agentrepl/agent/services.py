"""The parts that a conversation shares with its subagents."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from attrs import evolve, field

from agentrepl.agent.budget import Budget
from agentrepl.agent.event_stream import EventStream
from agentrepl.agent.instructions import library
from agentrepl.agent.instructions.library import Library
from agentrepl.agent.live_policy import Auditor, LivePolicy
from agentrepl.agent.snapshot_tracker import SnapshotTracker
from agentrepl.agent.write_lock import PausingApprover, WorkspaceWriteLock
from agentrepl.core.approval import Approver
from agentrepl.core.config.settings import HookSettings
from agentrepl.core.decision import Mode
from agentrepl.core.events import ConversationStarted, Emit, Event, ResponseFinished
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.model.catalog import ContextWindow, describe
from agentrepl.model.protocol import Model, ModelRequest, TooLong
from agentrepl.model.providers.claude.stream import Ids
from agentrepl.model.retries import respond
from agentrepl.policy.audit import AuditLog
from agentrepl.policy.permissions import Permissions
from agentrepl.policy.policy import Policy
from agentrepl.store.lines import Contents
from agentrepl.store.log import Log
from agentrepl.store.outputs import KeptOutputs
from agentrepl.tools.mcp.server import Server
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.state import ToolState
from agentrepl.undo.objects import Objects


@frozen(kw_only=True)
class AgentSpec:
    model: Model
    workspace: Workspace
    tools: Sequence[ToolSpec]
    mode: Mode
    system: str | None = None  # in place of the system prompt
    log: Log | None = None  # to go on from and add to; the caller closes it
    can_switch: bool = False  # whoever opens the agent will open its `sequel`
    permissions: Permissions = field(factory=Permissions)
    confirm_timeout_seconds: float = 0
    audit: AuditLog | None = None
    snapshots: Objects | None = None  # with none, they last until the agent is closed
    reads_instructions: bool = False
    servers: Sequence[Server] = ()
    hooks: Mapping[str, HookSettings] = field(factory=dict)
    hook_folders: Mapping[str, Path] = field(factory=dict)  # any other runs in the workspace


class AgentServices:
    def __init__(self, spec: AgentSpec, approver: Approver | None, emit: Emit) -> None:
        log, workspace = spec.log, spec.workspace
        self.spec, self.model, self.workspace = spec, spec.model, workspace
        self.conversation_id = log.id if log else os.urandom(6).hex()
        self.past = log.past if log else Contents()
        self.stream = EventStream(log, emit)
        warn = self.stream.warn_once

        self.state = ToolState(workspace, KeptOutputs(log.folder) if log else None)
        self.tracker = SnapshotTracker(
            self.state,
            workspace,
            spec.snapshots,
            self.past.events,
            warn,
            lambda path: self.policy.in_ask_mode.forbids_reading(path),
        )
        self.writers = WorkspaceWriteLock()

        self.approver = PausingApprover(approver, self.writers) if approver else None
        self.auditor = Auditor(spec.audit, self.conversation_id, warn)
        self.live_policy = LivePolicy(spec.mode, workspace, spec.permissions, warn)
        # It is given `emit` itself: what is wrong with a file is not part of the conversation.
        self.library = Library(
            workspace.root, self.live_policy.forbids_reading, emit, is_open=spec.reads_instructions
        )
        self.live_policy.let_read(lambda path: self.state.owns(path) or self.library.bundles(path))

        self.tools = {tool.name: tool for tool in spec.tools}
        if spec.reads_instructions and "read" in self.tools and self._may_offer_skills():
            self.tools[library.NAME] = library.skill_tool(self.library.skills)
        self.refused_tools: set[str] = set()  # by the API

        self.budget = Budget(spec.model.name)
        self.window = ContextWindow(describe(spec.model.name).context_window)
        self.ids = Ids()

    @property
    def policy(self) -> Policy:
        return self.live_policy.current

    @cached_property
    def stored_start(self) -> ConversationStarted | None:
        """The system prompt and the tools that a resumed conversation last had."""
        starts = (each for each in reversed(self.past.rare) if type(each) is ConversationStarted)
        return next((each for each in starts if each.parent_id is None), None)

    async def send(self, request: ModelRequest, emit: Emit) -> ResponseFinished:
        """The one way to the model: within the budget, and noting the window."""

        def on_event(event: Event) -> None:
            if isinstance(event, ResponseFinished):
                self.budget.charge(event)
                event = evolve(event, context_window=self.window.tokens or event.context_window)
            emit(event)

        self.budget.admit()
        try:
            return await respond(self.model, request, self.ids, on_event)
        except TooLong as error:
            self.window.tokens = error.window or self.window.tokens
            raise

    def _may_offer_skills(self) -> bool:
        """A conversation that has started keeps the tools that it had."""
        start = self.stored_start
        return start is None or any(tool.get("name") == library.NAME for tool in start.tools)
