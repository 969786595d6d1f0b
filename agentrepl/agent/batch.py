"""Runs the calls of one response: neighbours that only read together, all others in order."""

import asyncio
import logging

from attrs import frozen

from agentrepl.agent import results
from agentrepl.agent.context import CallContext, RunSubagent
from agentrepl.agent.conversation import Conversation
from agentrepl.calls import Call, Result
from agentrepl.events import CallFinished, CallStarted, ResponseFinished
from agentrepl.tools.protocol import Effects, Tool, ToolError

_log = logging.getLogger(__name__)


@frozen
class _Ready:
    call: Call
    tool: Tool
    effects: Effects


class Batch:
    def __init__(
        self, conversation: Conversation, response: ResponseFinished, run_subagent: RunSubagent
    ) -> None:
        self.was_refused = False
        self._conversation = conversation
        self._response = response
        self._run_subagent = run_subagent
        self._turn = asyncio.current_task()

    async def run(self) -> None:
        readers: list[_Ready] = []
        for call in self._response.calls:
            # Not up front: an earlier call may change where a path leads.
            ready = self._prepare(call)
            if isinstance(ready, Result):
                self._finish(call, ready)
            elif ready.effects.only_reads:
                readers.append(ready)
            else:
                await self._run_together(readers)
                await self._run_together([ready])
                readers = []
        await self._run_together(readers)

    def _prepare(self, call: Call) -> _Ready | Result:
        setup = self._conversation.setup
        if call.name not in setup.tools:
            return results.unknown_tool(call.name, setup.tools)
        if call.id in self._response.broken_arguments:
            return results.broken_arguments(self._response.broken_arguments[call.id])
        try:
            tool = setup.tools[call.name].parse(call.arguments)
            return _Ready(call, tool, tool.effects(setup.workspace))
        except Exception as error:  # noqa: BLE001 (a tool's fault fails its row alone)
            return _failure(call, error)

    async def _run_together(self, group: list[_Ready]) -> None:
        async with asyncio.TaskGroup() as tasks:
            for ready in group:
                if self.was_refused and not (ready.effects.reads and ready.effects.only_reads):
                    self._finish(ready.call, results.SKIPPED)
                else:
                    tasks.create_task(self._run_one(ready))

    async def _run_one(self, ready: _Ready) -> None:
        context = CallContext(self._conversation, ready.call, self._run_subagent)
        try:
            result = await context.admit(ready.effects, ready.tool) or await self._start(
                ready, context
            )
        except asyncio.CancelledError:
            self._finish(ready.call, context.result_if_interrupted)
            raise
        except Exception as error:  # noqa: BLE001 (a tool's fault fails its row alone)
            result = _failure(ready.call, error)
        self.was_refused |= context.was_refused
        self._finish(ready.call, result)

    async def _start(self, ready: _Ready, context: CallContext) -> Result:
        # An interrupt takes a turn of the event loop to get here; nothing may begin meanwhile.
        if self._turn and self._turn.cancelling():
            raise asyncio.CancelledError
        context.if_interrupted(results.STOPPED)
        self._conversation.emit(CallStarted(ready.call.id))
        return await ready.tool.run(context)

    def _finish(self, call: Call, result: Result) -> None:
        self._conversation.emit(CallFinished(call.id, result))


def _failure(call: Call, error: Exception) -> Result:
    if isinstance(error, ToolError):
        return error.result
    _log.error("The tool %s crashed", call.name, exc_info=error)
    return results.crashed(error)
