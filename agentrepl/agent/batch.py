"""Runs the calls of one response: neighbours that only read together, all others in order."""

import asyncio
import logging
from contextlib import nullcontext

from agentrepl.agent import results
from agentrepl.agent.call_run import CallRun
from agentrepl.agent.context import RunSubagent
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.gate import Gate
from agentrepl.agent.hooking import CallHooks
from agentrepl.agent.proposal import Proposal
from agentrepl.calls import Call, Result, Status
from agentrepl.events import CallFinished, ResponseFinished
from agentrepl.records import frozen
from agentrepl.tools.protocol import Effects, ToolError

_log = logging.getLogger(__name__)


@frozen
class _Ready:
    proposal: Proposal
    effects: Effects

    @property
    def only_looks(self) -> bool:
        """At files. A task or a question has no effects at all, and may lead to anything."""
        return bool(self.effects.reads) and self.effects.only_reads


class Batch:
    def __init__(
        self,
        conversation: Conversation,
        response: ResponseFinished,
        run_subagent: RunSubagent | None,
    ) -> None:
        self.ends_turn = False
        self._was_refused = False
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
        if call.name not in self._conversation.tools:
            return results.unknown_tool(call.name, self._conversation.tools)
        if call.id in self._response.broken_arguments:
            return results.broken_arguments(self._response.broken_arguments[call.id])
        try:
            spec = setup.tools[call.name]
            tool = spec.parse(call.arguments)
            return _Ready(Proposal(call, spec, tool), tool.effects(setup.workspace))
        except Exception as error:  # noqa: BLE001 (a tool's fault fails its row alone)
            return _failure(call, error)

    async def _run_together(self, group: list[_Ready]) -> None:
        async with asyncio.TaskGroup() as tasks:
            for ready in group:
                if self._was_refused and not ready.only_looks:
                    self._finish(ready.proposal.call, results.SKIPPED)
                else:
                    tasks.create_task(self._run_one(ready))

    async def _run_one(self, ready: _Ready) -> None:
        conversation, call, effects = self._conversation, ready.proposal.call, ready.effects
        gate = Gate(conversation, ready.proposal, hooks=CallHooks(conversation, call))
        call_run = CallRun(conversation, gate, self._run_subagent, self._is_interrupted)
        context, writers, result = call_run.context, conversation.setup.writers, results.ABANDONED
        try:
            async with nullcontext() if effects.spares_files else writers.call(call.id):
                result = await call_run.run()
            if result.status is Status.SUCCEEDED:
                conversation.visited.update(effects.reads, effects.writes)
        except asyncio.CancelledError:
            result = context.result_if_interrupted
            raise
        except Exception as error:  # noqa: BLE001 (a tool's fault fails its row alone)
            result = _failure(call, error)
        finally:
            if not ready.only_looks:
                conversation.searched.clear()
            self._was_refused |= context.was_refused
            self.ends_turn |= context.ends_turn
            self._finish(call, call_run.noted(result))

    def _is_interrupted(self) -> bool:
        return bool(self._turn and self._turn.cancelling())

    def _finish(self, call: Call, result: Result) -> None:
        self._conversation.emit(CallFinished(call.id, result))


def _failure(call: Call, error: Exception) -> Result:
    if isinstance(error, ToolError):
        return error.result
    _log.error("The tool %s crashed", call.name, exc_info=error)
    return results.crashed(error)
