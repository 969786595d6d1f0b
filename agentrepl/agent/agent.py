"""The agent as an interface sees it: prompts go in, events come out, and a turn can be stopped."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Self

from agentrepl.agent.approval import Approver
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.mcp_servers import McpServers
from agentrepl.agent.news import News
from agentrepl.agent.preparation import Preparation
from agentrepl.agent.prompts import Prompts
from agentrepl.agent.resuming import Sequel
from agentrepl.agent.setup import Setup
from agentrepl.agent.shell_line import ShellLine
from agentrepl.agent.spec import AgentSpec
from agentrepl.agent.spending import Spending
from agentrepl.agent.switching import Switching
from agentrepl.agent.turns import Turns
from agentrepl.agent.undoing import Undoing
from agentrepl.events import Emit, ModeChanged, Renamed, UnsentDropped, ViewChanged
from agentrepl.model.claude import ClaudeModel
from agentrepl.model.history import History
from agentrepl.model.scrub import scrub
from agentrepl.policy.audit import AuditEntry
from agentrepl.policy.decision import Mode
from agentrepl.tools.jobs import Job


class Agent:
    """Use it from the event loop. `emit` may call `submit` and `interrupt`."""

    def __init__(self, spec: AgentSpec, approver: Approver | None, emit: Emit) -> None:
        setup = self._setup = Setup(spec, approver, emit)
        conversation = self._conversation = Conversation(setup)
        self.log, self.permissions, self.servers = spec.log, spec.permissions, spec.servers
        self.budget, self.window, self.library = setup.budget, setup.window, setup.library
        self.can_switch = spec.can_switch
        self.sequel: Sequel | None = None

        self.undoing = Undoing(conversation)
        self.spending = Spending(setup.past.events)
        setup.stream.folds += self.undoing.hear, self.spending.hear
        model = spec.model
        self.switching = Switching(conversation, model) if isinstance(model, ClaudeModel) else None

        self._mcp_servers = McpServers(conversation)
        self._preparation = Preparation(conversation, self._mcp_servers)
        self._news = News(conversation, self.undoing)
        self.prompts = Prompts(conversation, self._news)
        self._turns = Turns(conversation, self.prompts, self._news, self._preparation)

    async def __aenter__(self) -> Self:
        self._setup.live_policy.check_sandbox()
        await self.undoing.recover()
        return self

    async def __aexit__(self, *_: object) -> None:
        async with AsyncExitStack() as afterwards:
            afterwards.push_async_callback(self._mcp_servers.aclose)
            afterwards.push_async_callback(self._setup.model.aclose)
            afterwards.push_async_callback(self._setup.tracker.aclose)
            afterwards.push_async_callback(self._setup.live_policy.aclose)
            afterwards.push_async_callback(self._setup.state.aclose)
            afterwards.push_async_callback(self._preparation.aclose)
            self.interrupt()
            await self.wait()

    @property
    def busy(self) -> bool:
        return self._turns.busy

    @property
    def history(self) -> History:
        return self._conversation.history

    @property
    def mode(self) -> Mode:
        return self._setup.policy.mode

    @property
    def jobs(self) -> Mapping[str, Job]:
        return self._setup.state.jobs

    def tell_later(self, note: str) -> None:
        """Tell the model something with its next request."""
        self._news.notes.append(note)

    def set_mode(self, mode: Mode) -> None:
        """It holds from the next decision on, and for the questions that are waiting."""
        if mode is not self.mode:
            self._setup.live_policy.set_mode(mode)
            self._conversation.emit(ModeChanged(mode.value))

    def record(self, event: Renamed | UnsentDropped | ViewChanged) -> None:
        """Add to the conversation something that the user did to it."""
        self._conversation.emit(event)

    async def audit_trail(self, limit: int) -> list[AuditEntry]:
        """This conversation's last decisions, oldest first. Raises `OSError`."""
        return await self._setup.auditor.trail(limit)

    async def warm_up(self) -> None:
        await self._preparation.warm_up()

    async def wait(self) -> None:
        await self._turns.wait()

    def submit(self, text: str) -> None:
        """Start a turn, or queue the prompt for the next step of this one. Blanks are ignored."""
        if text.strip():
            self._turns.submit(scrub(text))

    def run_command(self, command: str) -> None:
        """The user's own, so it runs unasked: now, or at the next step. It starts no request."""
        self._turns.submit(ShellLine(scrub(f"!{command}")))

    def compact(self, focus: str = "") -> None:
        """While idle, with a history that `can_compact`. It is a turn, with no prompt."""
        self._turns.compact(focus)

    def interrupt(self) -> None:
        self._turns.interrupt()
