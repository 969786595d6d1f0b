"""Describes an agent, and builds the services that a conversation shares with its subagents."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import field

from agentrepl.agent.approval.command_preview import PreviewService
from agentrepl.agent.approval.judgement import Auditor
from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.agent.budget import RequestBudget
from agentrepl.agent.calls.jobs import JobSupervisor
from agentrepl.agent.calls.runner import CallRunner
from agentrepl.agent.calls.sandbox import ConversationSandbox
from agentrepl.agent.calls.write_lock import PausingApprover, WorkspaceWriteLock
from agentrepl.agent.changes.snapshot_tracker import SnapshotTracker
from agentrepl.agent.context.loose_ends import LooseEnds
from agentrepl.agent.context.resumption import last_start
from agentrepl.agent.conversation import Toolset
from agentrepl.agent.event_stream import EventStream
from agentrepl.agent.hooks.runner import HookContext, HookRunner
from agentrepl.agent.instructions import library
from agentrepl.agent.instructions.library import InstructionLibrary
from agentrepl.agent.loop import AgentLoop
from agentrepl.agent.metered_model import MeteredModel
from agentrepl.agent.output_schema import OutputSchema
from agentrepl.core.approval import Approver
from agentrepl.core.config.settings import HookSettings, PreviewChoice
from agentrepl.core.decision import Mode
from agentrepl.core.events import ConversationStarted, Emit
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.model.catalog import ContextWindow, describe
from agentrepl.model.protocol import Model
from agentrepl.model.response import UniqueIds
from agentrepl.policy.audit import AuditLog
from agentrepl.policy.permissions import Permissions
from agentrepl.policy.sandbox.bubblewrap import Sandbox
from agentrepl.store.index import LOG
from agentrepl.store.lines import Contents
from agentrepl.store.log import Log
from agentrepl.store.outputs import KeptOutputs
from agentrepl.tools.mcp.server import Server, unmatched_guards
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.state import ToolState
from agentrepl.tools.tasks import Task
from agentrepl.undo.objects import BlobStore


@frozen(kw_only=True)
class AgentSpec:
    """Holds everything that a `LocalSession` is made from."""

    model: Model
    workspace: Workspace
    tools: Sequence[ToolSpec]
    mode: Mode
    system: str | None = None  # in place of the system prompt
    log: Log | None = None  # to go on from and add to; the caller closes it
    permissions: Permissions = field(factory=Permissions)
    confirm_timeout_seconds: float = 0
    preview: PreviewChoice = "off"
    audit: AuditLog | None = None
    snapshots: BlobStore | None = None  # with none, they last until the agent is closed
    reads_instructions: bool = False
    meets_neighbours: bool = False  # it makes itself known to other conversations in its folder
    reminds_of_loose_ends: bool = False
    servers: Sequence[Server] = ()
    hooks: Mapping[str, HookSettings] = field(factory=dict)
    hook_folders: Mapping[str, Path] = field(factory=dict)  # any other runs in the workspace
    appended_system: str = ""
    output_schema: OutputSchema | None = None
    variables: Mapping[str, str] = field(factory=dict)  # for commands and hooks, never for us


class AgentServices:
    """Builds the shared services. Only `LocalSession` holds it, and gives each part its own."""

    def __init__(self, spec: AgentSpec, approver: Approver | None, emit: Emit) -> None:
        log, workspace = spec.log, spec.workspace
        self.model, self.workspace = spec.model, workspace
        self.conversation_id = log.id if log else os.urandom(6).hex()
        self.stored = log.past if log else Contents()
        self.stored_start = last_start(self.stored.control_events)
        self.stream = EventStream(log, emit)
        warn = self.stream.warn_once

        sandbox = Sandbox(workspace)
        self.permissions = spec.permissions.for_session()
        policy = LivePolicy(spec.mode, workspace, self.permissions, sandbox, warn)
        self.live_policy = policy
        self.sandbox = ConversationSandbox(sandbox, policy)
        self.auditor = Auditor(spec.audit, self.conversation_id, warn)

        self.state = ToolState(workspace, KeptOutputs(log.folder) if log else None, spec.variables)
        self.write_lock = WorkspaceWriteLock()
        self.tracker = SnapshotTracker(
            self.state,
            workspace,
            spec.snapshots,
            self.stored.events,
            warn,
            lambda path: policy.current.in_ask_mode.forbids_reading(path),
        )

        # It is given `emit` itself: what is wrong with a file is not part of the conversation.
        self.library = InstructionLibrary(
            workspace.root,
            self.conversation_id,
            policy.forbids_reading,
            lambda tool, name: policy.current.denies_choice(tool, name),
            emit,
            reads_files=spec.reads_instructions,
            has_subagents=any(tool.name == Task.name for tool in spec.tools),
        )
        policy.let_read(lambda path: self.state.owns(path) or self.library.is_skill_file(path))
        self.toolset = Toolset(spec.tools)
        tools = self.toolset.by_name
        if spec.reads_instructions and "read" in tools and _may_offer_skills(self.stored_start):
            tools[library.SKILL_TOOL] = library.skill_tool(self.library)

        if approver:
            approver = PausingApprover(approver, self.write_lock, spec.confirm_timeout_seconds)
        self._hooks = spec.hooks
        transcript = str(log.folder / LOG) if log else ""
        hook_context = HookContext(
            spec.hook_folders, spec.variables, self.conversation_id, transcript
        )
        hooks = self.hooks = HookRunner(spec.hooks, hook_context, policy)
        stream = self.stream
        self.jobs = JobSupervisor(
            self.state, self.tracker, self.write_lock, lambda e: stream.publish(stream.stamped(e))
        )
        stream.folds += self.tracker.neighbours.on_event, self.jobs.on_event
        self.calls = CallRunner(
            policy,
            self.sandbox,
            self.auditor,
            approver,
            hooks,
            self.tracker,
            self.write_lock,
            self.jobs,
            PreviewService(spec.preview, workspace),
        )

        self.budget = RequestBudget(spec.model.name, spec.model.choice)
        self.window = ContextWindow(describe(spec.model.name).context_window)
        self.ids = UniqueIds()
        model = MeteredModel(spec.model, self.budget, self.window, self.ids)
        loose_ends = LooseEnds(lambda: spec.reminds_of_loose_ends and self._may_send_back())
        stream.folds.append(loose_ends.on_event)
        self.loop = AgentLoop(
            model, self.calls, hooks, self.library, loose_ends, spec.output_schema
        )

    def _may_send_back(self) -> bool:
        """Say whether the model could do more now: it is not planning, waiting or near a limit."""
        is_planning = self.live_policy.current.mode is Mode.PLAN
        return not (is_planning or self.jobs.awaited or self.budget.is_half_spent)

    def on_server_listed(self, server: Server) -> None:
        """Offer a server's prompts, and warn of rules and hooks that match none of its tools."""
        self.library.on_load()
        for notice in unmatched_guards(server, self.live_policy.current.rules, self._hooks):
            self.library.warn(notice)  # once, and outside the conversation's log


def _may_offer_skills(start: ConversationStarted | None) -> bool:
    """Say whether the skill tool can be added. A conversation that has started keeps its tools."""
    return start is None or any(tool.get("name") == library.SKILL_TOOL for tool in start.tools)
