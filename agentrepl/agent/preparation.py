"""What has to be ready, or told to the model, before a request."""

import asyncio
from functools import cache

from agentrepl.agent import resuming
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.serving import Serving
from agentrepl.agent.system_prompt import PLAN_BEGINS, PLAN_ENDS, build_system_prompt
from agentrepl.agent.undoing import Undoing
from agentrepl.background import in_background
from agentrepl.collecting import without_collecting
from agentrepl.events import ModelTold
from agentrepl.instructions import skill_tool
from agentrepl.instructions.library import Library
from agentrepl.policy.decision import Mode
from agentrepl.policy.judge import warm_up as warm_up_policy
from agentrepl.store.log import Log

_HEAD_START_SECONDS = 0.05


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
        self._has_request = False
        self._warming: asyncio.Task[None] | None = None

    async def warm_up(self) -> None:
        await asyncio.shield(self._begin_warming())

    async def aclose(self) -> None:
        if self._warming and self._warming.cancel():
            await asyncio.wait([self._warming])

    def _begin_warming(self) -> asyncio.Task[None]:
        self._warming = self._warming or asyncio.create_task(self._warm())
        return self._warming

    async def _warm(self) -> None:
        await self._library.load()
        await self._setup.model.warm_up()
        self._serving.start()
        if self._has_request:  # it goes out first, as only a call needs the rest
            await asyncio.sleep(_HEAD_START_SECONDS)
        await asyncio.wrap_future(in_background(_load_policy))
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
        self._has_request = True
        await self._serving.prepare()
        if self._conversation.history.has_started:
            return
        system = self._system
        if system is None:
            self._begin_warming()
            system = await build_system_prompt(self._setup.workspace)
        await self._library.load(again=True)
        if self._system is None:
            system += await self._library.opening()
        if not self._library.skills():
            self._setup.tools.pop(skill_tool.NAME, None)
        self._conversation.start(system)


@cache
def _load_policy() -> None:
    with without_collecting():
        warm_up_policy()
