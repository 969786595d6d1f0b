"""What has to be loaded or settled before a turn's first request."""

import asyncio
from functools import cache

from agentrepl.agent.conversation import Conversation
from agentrepl.agent.mcp_servers import McpServers
from agentrepl.agent.system_prompt import build_system_prompt
from agentrepl.background import in_background
from agentrepl.collecting import without_collecting
from agentrepl.instructions import skill_tool
from agentrepl.policy.judge import warm_up as warm_up_policy

_HEAD_START_SECONDS = 0.05


class Preparation:
    def __init__(self, conversation: Conversation, servers: McpServers) -> None:
        self._conversation = conversation
        self._setup = conversation.setup
        self._servers = servers
        self._has_request = False
        self._warming: asyncio.Task[None] | None = None

    async def warm_up(self) -> None:
        await asyncio.shield(self._begin_warming())

    async def finish(self) -> None:
        """The first time, this fixes the system prompt and the tools."""
        self._has_request = True
        await self._servers.prepare()
        if self._conversation.history.has_started:
            return
        setup, system = self._setup, self._setup.spec.system
        if system is None:
            self._begin_warming()
            system = await build_system_prompt(setup.workspace)
        await setup.library.load(again=True)
        if setup.spec.system is None:
            system += await setup.library.opening()
        if not setup.library.skills():
            setup.tools.pop(skill_tool.NAME, None)
        self._conversation.start(system)

    async def aclose(self) -> None:
        if self._warming and self._warming.cancel():
            await asyncio.wait([self._warming])

    def _begin_warming(self) -> asyncio.Task[None]:
        self._warming = self._warming or asyncio.create_task(self._warm())
        return self._warming

    async def _warm(self) -> None:
        await self._setup.library.load()
        await self._setup.model.warm_up()
        self._servers.start()
        if self._has_request:  # it goes out first, as only a call needs the rest
            await asyncio.sleep(_HEAD_START_SECONDS)
        await asyncio.wrap_future(in_background(_load_policy))
        self._setup.tracker.warm_up()


@cache
def _load_policy() -> None:
    with without_collecting():
        warm_up_policy()
