"""Gets the agent ready for its first request, as far as possible while the user is typing."""

import asyncio

from agentrepl.agent.changes.snapshot_tracker import SnapshotTracker
from agentrepl.agent.context.system_prompt import build_system_prompt, with_additions
from agentrepl.agent.conversation import Conversation, Toolset
from agentrepl.agent.instructions import library
from agentrepl.agent.instructions.library import InstructionLibrary
from agentrepl.agent.mcp_servers import McpServers
from agentrepl.core.runtime.threads import in_background
from agentrepl.model.protocol import Model
from agentrepl.model.provider import HasSdk
from agentrepl.policy.policy import warm_up as warm_up_policy

_HEAD_START_SECONDS = 0.3  # no model makes a call sooner, and a short answer may be whole by then


class Startup:
    """Warms up the agent in the background, and settles the system prompt and the tools.

    `system`, if given, is sent in place of the built-in system prompt. `appended` follows either.
    """

    def __init__(
        self,
        conversation: Conversation,
        model: Model,
        toolset: Toolset,
        library: InstructionLibrary,
        servers: McpServers,
        tracker: SnapshotTracker,
        system: str | None,
        appended: str,
    ) -> None:
        self._conversation = conversation
        self._model = model
        self._toolset = toolset
        self._library = library
        self._servers = servers
        self._tracker = tracker
        self._system = system
        self._appended = appended
        self._has_request = False
        self._warm_up_task: asyncio.Task[None] | None = None

    async def warm_up(self) -> None:
        """Load what a first turn needs, and then the model's SDK, for which no turn waits.

        The work goes on even if this is cancelled.
        """
        await asyncio.shield(self._start_warm_up())
        if isinstance(self._model, HasSdk):
            await self._servers.wait_until_imported()
            await self._model.load_sdk()

    async def before_request(self) -> None:
        """Prepare a turn's first request. The first time, fix the system prompt and the tools."""
        self._has_request = True
        await self._conversation.load_history()
        await self._servers.prepare()
        if self._conversation.history.has_started:
            return
        system = self._system
        if system is None:
            self._start_warm_up()
            system = await build_system_prompt(self._conversation.workspace)
        system = with_additions(system, self._conversation.workspace, self._appended)
        await self._library.load(again=True)
        versions: dict[str, str] = {}
        if self._system is None:
            instructions, versions = await self._library.for_system_prompt()
            system += instructions
        if not self._library.offered_skills():
            self._toolset.by_name.pop(library.SKILL_TOOL, None)
        self._conversation.start(system, versions)

    async def aclose(self) -> None:
        if self._warm_up_task and self._warm_up_task.cancel():
            await asyncio.wait([self._warm_up_task])

    def _start_warm_up(self) -> asyncio.Task[None]:
        self._warm_up_task = self._warm_up_task or asyncio.create_task(self._warm())
        return self._warm_up_task

    async def _warm(self) -> None:
        await self._library.load()
        await self._model.warm_up()
        self._servers.start()
        if self._has_request:  # it goes out first, as only a call needs the rest
            await asyncio.sleep(_HEAD_START_SECONDS)
        await asyncio.wrap_future(in_background(warm_up_policy))
        self._tracker.warm_up()
