"""What has to be ready, or told to the model, before a request."""

import asyncio

from agentrepl.agent import resuming
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.serving import Serving
from agentrepl.agent.system_prompt import PLAN_BEGINS, PLAN_ENDS, build_system_prompt
from agentrepl.agent.undoing import Undoing
from agentrepl.events import ModelTold
from agentrepl.instructions import skill_tool
from agentrepl.instructions.library import Library
from agentrepl.policy.decision import Mode
from agentrepl.policy.judge import warm_up as warm_up_policy
from agentrepl.store.log import Log


class Preparation:
    """`system` replaces the system prompt."""

    def __init__(
        self,
        conversation: Conversation,
        library: Library,
        serving: Serving,
        undoing: Undoing,
        log: Log | None,
        system: str | None,
    ) -> None:
        past = log.past.events if log else []
        self.notes: list[str] = []  # for the model, with its next request
        self._conversation = conversation
        self._setup = conversation.setup
        self._library = library
        self._serving = serving
        self._undoing = undoing
        self._log = log
        self._system = system
        self._model_is_planning = resuming.was_planning(past)
        self._is_news_due = bool(past)

    async def warm_up(self) -> None:
        await self._library.load()
        await self._setup.model.warm_up()
        self._serving.start()
        await asyncio.to_thread(warm_up_policy)
        self._setup.tracker.warm_up()

    def catch_up(self) -> None:
        """As a turn starts, and no sooner, so that looking at a conversation leaves it as it is."""
        if self._log is None:
            return
        is_due, self._is_news_due = self._is_news_due, False
        for event in resuming.news(self._conversation, self._log, self._system) if is_due else ():
            self._conversation.emit(event)
        setup = self._setup
        self._log.describe(
            setup.workspace.root, setup.model.name, setup.oversight.policy.mode.value
        )

    def tell_news(self) -> None:
        is_planning = self._setup.oversight.policy.mode is Mode.PLAN
        if self._model_is_planning != is_planning:
            self._model_is_planning = is_planning
            self._conversation.emit(ModelTold(PLAN_BEGINS if is_planning else PLAN_ENDS))
        self._undoing.tell_model()
        while self.notes:
            self._conversation.emit(ModelTold(self.notes.pop(0)))

    async def finish(self) -> None:
        """Before a turn's first request. The first of all fixes the system prompt and the tools."""
        await self._serving.prepare()
        if self._conversation.history.has_started:
            return
        system = self._system
        if system is None:
            system, _ = await asyncio.gather(
                build_system_prompt(self._setup.workspace), self.warm_up()
            )
        await self._library.load(again=True)
        if self._system is None:
            system += await self._library.opening()
        if not self._library.skills():
            self._setup.tools.pop(skill_tool.NAME, None)
        self._conversation.start(system)
