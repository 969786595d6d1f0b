"""Puts our own agent together, and offers it as a `Session`.

`LocalSession.__init__` shows how the agent's parts connect. The capabilities are in `capabilities`.
"""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from agentrepl.agent.calls.jobs import JobSupervisor
from agentrepl.agent.capabilities import (
    LocalAudit,
    LocalCommands,
    LocalContext,
    LocalMcp,
    LocalModes,
    LocalRules,
    LocalStorage,
    LocalUsage,
    ModelSelector,
)
from agentrepl.agent.changes.undo_service import UndoService
from agentrepl.agent.context.reminders import NeighbourNotice, Reminders
from agentrepl.agent.context.resumption import Resumption
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks.lifecycle import ConversationHooks
from agentrepl.agent.mcp_servers import McpServers
from agentrepl.agent.prompts.custom_commands import CustomCommands
from agentrepl.agent.prompts.mcp_attachments import McpAttachments
from agentrepl.agent.prompts.mentions import Mentions
from agentrepl.agent.prompts.queue import PromptQueue, QueuedCommand
from agentrepl.agent.prompts.user_calls import UserCalls
from agentrepl.agent.services import AgentServices, AgentSpec
from agentrepl.agent.startup import Startup
from agentrepl.agent.turns import TurnRunner
from agentrepl.core.approval import Approver
from agentrepl.core.capabilities import CommandCapability
from agentrepl.core.events import ContextEdited, Emit, Event, ResultsLeftOut, ResultsPutBack
from agentrepl.core.fs.worktrees import find_worktree
from agentrepl.core.session import Session, SessionInfo, ShellCommand, UserEvent
from agentrepl.core.text import scrub
from agentrepl.model.history import History

if TYPE_CHECKING:
    from agentrepl.agent.worktrees.service import WorktreeService


class LocalSession(Session):
    """Runs our own agent in this process. `listener`, if given, is its first subscriber.

    With no `approver`, a call that would ask is blocked. `wait`, `budget`, `log` and `history` are
    no part of `Session`: they are for callers that run the agent with no front end.
    """

    undo: UndoService
    worktree: "WorktreeService | None"
    jobs: JobSupervisor
    modes: LocalModes
    audit: LocalAudit
    commands: CommandCapability
    queue: PromptQueue
    mentions: Mentions
    usage: LocalUsage

    def __init__(
        self, spec: AgentSpec, approver: Approver | None, listener: Emit | None = None
    ) -> None:
        self._listeners = [listener] if listener else []
        services = self._services = AgentServices(spec, approver, self._publish)
        conversation = self._conversation = Conversation(
            services.stream,
            spec.workspace,
            services.state,
            services.toolset,
            services.ids,
            spec.model.history_rules,
            stored=services.stored.events,
        )
        control_events = services.stored.control_events
        self.log, self.permissions = spec.log, services.permissions
        self.budget, self.window = services.budget, services.window

        self.undo = UndoService(
            conversation, services.tracker, services.write_lock, services.stored
        )
        self.usage = LocalUsage(services.stored.events)
        services.stream.folds += self.undo.on_event, self.usage.on_event
        model = spec.model
        self.models = (
            ModelSelector(
                conversation, model.choice, self.budget, self.window, control_events, spec.log
            )
            if model.choice
            else None
        )

        self._mcp_servers = McpServers(
            conversation,
            spec.servers,
            services.toolset,
            model,
            services.stored_start,
            services.on_server_listed,
        )
        self._startup = Startup(
            conversation,
            model,
            services.toolset,
            services.library,
            self._mcp_servers,
            services.tracker,
            spec.system,
            spec.appended_system,
        )
        self.jobs = services.jobs
        reminders = Reminders(
            conversation.emit, services.live_policy, self.undo, self.jobs, control_events
        )
        user_calls = UserCalls(conversation, services.calls)
        fetched = McpAttachments(spec.servers, self._mcp_servers.start_after_model)
        self.mentions = Mentions(spec.workspace, services.live_policy, user_calls, fetched)
        commands = CustomCommands(conversation, services.library, self.permissions, user_calls)
        services.stream.folds.append(commands.on_event)
        self.hooks = ConversationHooks(
            conversation,
            services.hooks,
            is_resumed=bool(services.stored.events),
            has_user=approver is not None,
        )
        self._listeners.append(self.hooks.on_event)
        self.queue = PromptQueue(
            conversation.emit,
            reminders,
            commands,
            self.mentions,
            user_calls,
            fetched,
            self.hooks,
        )
        resumption = self._resumption = (
            Resumption(
                conversation,
                spec.log,
                model,
                services.live_policy,
                spec.system,
                spec.appended_system,
            )
            if spec.log
            else None
        )
        self._turns = TurnRunner(
            conversation, self.queue, services.loop, self._startup, resumption, self.jobs
        )
        self.jobs.on_end = self._turns.wake

        self._neighbour_notice = NeighbourNotice(services.tracker, reminders, self._publish)
        self._meets_neighbours = spec.meets_neighbours
        self.worktree = self._worktree_service()
        if self.worktree:
            services.stream.folds.append(self.worktree.on_event)

        self.modes = LocalModes(services.live_policy, conversation.emit)
        self.rules = LocalRules(self.permissions)
        self.audit = LocalAudit(services.auditor)
        self._context = LocalContext(conversation, self.window, services.library, self._turns)
        self.context = self._context
        self.mcp = LocalMcp(spec.servers)
        self.commands = LocalCommands(services.library, spec.servers)
        self.storage = LocalStorage(spec.log) if spec.log else None

    @property
    def info(self) -> SessionInfo:
        services = self._services
        return SessionInfo(
            id=services.conversation_id,
            workspace=services.workspace.root,
            model=services.model.name,
            mode=services.live_policy.current.mode,
            busy=self._turns.busy,
            is_interrupted=self.queue.is_interrupted,
            is_stopping=bool(services.state.stopping),
        )

    @property
    def history(self) -> History:
        return self._conversation.history

    def subscribe(self, listener: Emit) -> None:
        self._listeners.append(listener)

    def submit(self, prompt: str | ShellCommand) -> None:
        if isinstance(prompt, ShellCommand):
            self._turns.submit(QueuedCommand(scrub(f"!{prompt.command}")))
        elif prompt.strip():
            self._turns.submit(scrub(prompt))

    def interrupt(self) -> None:
        self._turns.interrupt()

    def kill_stopping(self) -> None:
        self._services.state.stopping.kill()

    def record(self, event: UserEvent) -> None:
        self._conversation.emit(event)

    async def open(self) -> None:
        self._services.live_policy.check_sandbox()
        self.hooks.open()
        if _ends_with_context_edit(self._services.stored.control_events):
            await self._conversation.load_history()
            if self.history.ledger.unsettled:
                self._context.announce_size()
        for warning in self._resumption.warnings() if self._resumption else ():
            self._publish(warning)
        await self.undo.recover()
        await self.jobs.recover(self._services.stored.events)
        if self._meets_neighbours:
            await self._neighbour_notice.open()
            self._listeners.append(self._neighbour_notice.on_event)
        if self.worktree and self.worktree.setup:
            self.submit(ShellCommand(self.worktree.setup))

    async def warm_up(self) -> None:
        await self._startup.warm_up()
        await self._fold_stored()

    async def wait(self) -> None:
        """Return once no turn is under way and the last one is on the disk."""
        await self._turns.wait()

    def start_waking(self) -> None:
        """Start a turn for each job that ends, as a new session does."""
        self._turns.may_wake = True

    def stop_waking(self) -> None:
        """Start no more turns for jobs that end."""
        self._turns.may_wake = False

    async def aclose(self) -> None:
        self.stop_waking()
        async with AsyncExitStack() as afterwards:
            afterwards.push_async_callback(self._neighbour_notice.aclose)
            afterwards.push_async_callback(self._mcp_servers.aclose)
            afterwards.push_async_callback(self._services.model.aclose)
            afterwards.push_async_callback(self._services.tracker.aclose)
            afterwards.push_async_callback(self._services.live_policy.aclose)
            afterwards.push_async_callback(self._services.sandbox.aclose)
            afterwards.push_async_callback(self.jobs.aclose)
            afterwards.push_async_callback(self._services.state.aclose)
            afterwards.push_async_callback(self._startup.aclose)
            afterwards.push_async_callback(self.hooks.aclose)
            self.interrupt()
            await self.wait()

    async def _fold_stored(self) -> None:
        """Fold a resumed log ahead of the first prompt or undo, which would have to wait for it."""
        await self._conversation.load_history()
        await self.undo.load_ledger()

    def _worktree_service(self) -> "WorktreeService | None":
        services = self._services
        if (worktree := find_worktree(services.workspace.root)) is None:
            return None
        from agentrepl.agent.worktrees.service import WorktreeService  # few conversations need it

        return WorktreeService(
            worktree, self._conversation, services.tracker, services.write_lock, self._turns
        )

    def _publish(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)


def _ends_with_context_edit(stored: Sequence[Event]) -> bool:
    """Tell whether results were left out or put back since such choices last took effect."""
    kinds = (type(each) for each in reversed(stored) if each.parent_id is None)
    edits = (kind for kind in kinds if kind in (ResultsLeftOut, ResultsPutBack, ContextEdited))
    return next(edits, ContextEdited) is not ContextEdited
