"""The parts that a conversation shares with its subagents."""

import os
from functools import cached_property

from attrs import evolve

from agentrepl.agent.approval import Approver
from agentrepl.agent.auditing import Auditor
from agentrepl.agent.budget import Budget
from agentrepl.agent.live_policy import LivePolicy
from agentrepl.agent.spec import AgentSpec
from agentrepl.agent.stream import Stream
from agentrepl.agent.tracking import Tracker
from agentrepl.agent.writers import PausingApprover, Writers
from agentrepl.events import ConversationStarted, Emit, Event, ResponseFinished
from agentrepl.instructions import skill_tool
from agentrepl.instructions.library import Library
from agentrepl.model.accumulator import Ids
from agentrepl.model.catalog import describe
from agentrepl.model.protocol import ModelRequest, TooLong
from agentrepl.model.respond import respond
from agentrepl.model.window import Window
from agentrepl.policy.judge import Policy
from agentrepl.store.lines import Contents
from agentrepl.store.outputs import KeptOutputs
from agentrepl.tools.state import ToolState


class Setup:
    def __init__(self, spec: AgentSpec, approver: Approver | None, emit: Emit) -> None:
        log, workspace = spec.log, spec.workspace
        self.spec, self.model, self.workspace = spec, spec.model, workspace
        self.conversation_id = log.id if log else os.urandom(6).hex()
        self.past = log.past if log else Contents()
        self.stream = Stream(log, emit)
        warn = self.stream.warn_once

        self.state = ToolState(workspace, KeptOutputs(log.folder) if log else None)
        self.tracker = Tracker(
            self.state,
            workspace,
            spec.snapshots,
            self.past.events,
            warn,
            lambda path: self.policy.in_ask_mode.forbids_reading(path),
        )
        self.writers = Writers()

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
            self.tools[skill_tool.NAME] = skill_tool.skill_tool(self.library.skills)
        self.refused_tools: set[str] = set()  # by the API

        self.budget = Budget(spec.model.name)
        self.window = Window(describe(spec.model.name).context_window)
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

        def hear(event: Event) -> None:
            if isinstance(event, ResponseFinished):
                self.budget.charge(event)
                event = evolve(event, context_window=self.window.tokens or event.context_window)
            emit(event)

        self.budget.admit()
        try:
            return await respond(self.model, request, self.ids, hear)
        except TooLong as error:
            self.window.tokens = error.window or self.window.tokens
            raise

    def _may_offer_skills(self) -> bool:
        """A conversation that has started keeps the tools that it had."""
        start = self.stored_start
        return start is None or any(tool.get("name") == skill_tool.NAME for tool in start.tools)
