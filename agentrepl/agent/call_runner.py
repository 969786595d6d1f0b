"""Runs the calls of one response: neighbours that only read together, all others in order."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from attrs import evolve

from agentrepl.agent import results
from agentrepl.agent.call_context import CallContext, RunSubagent
from agentrepl.agent.change_capture import ChangeCapture
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.gate import Admitted, Gate, Stopped
from agentrepl.agent.hooks.call_hooks import CallHooks
from agentrepl.agent.proposal import Proposal
from agentrepl.core.calls import Call, Result, Status, ToolError
from agentrepl.core.effects import Effects
from agentrepl.core.events import CallAmended, CallFinished, CallStarted, ResponseFinished
from agentrepl.core.frozen import frozen
from agentrepl.core.runtime.cancellation import in_thread

_GRACE_SECONDS = 0.05  # an interrupt waits so long to learn what changed

_log = logging.getLogger(__name__)


class CallRun:
    def __init__(
        self,
        conversation: Conversation,
        gate: Gate,
        run_subagent: RunSubagent | None = None,
        is_interrupted: Callable[[], bool] = lambda: False,
    ) -> None:
        self.context = CallContext(conversation, gate, run_subagent)
        self._conversation = conversation
        self._setup = conversation.setup
        self._gate = gate
        self._call_id = gate.proposal.call.id
        self._is_interrupted = is_interrupted
        self._admitted: Admitted | None = None
        self._secrets = self._setup.live_policy.secrets
        self._redactor = self._secrets.known()
        self._is_for_files = False
        self._watch = ChangeCapture(
            self._setup.tracker, self._call_id, conversation.emit, self._setup.stream.sync
        )

    async def run(self) -> Result:
        """Raises `ToolError`. If it is cancelled, the `context` has the result so far."""
        context, watch, gate = self.context, self._watch, self._gate
        try:
            context.if_interrupted(result := await self._pass_and_run())
            await watch.is_ready(None)
            if gate.hooks and (ran := self._admitted):
                await gate.hooks.after(gate.proposal, result, watch, ran.decision, ran.effects)
        except asyncio.CancelledError:
            is_ready = await watch.is_ready(_GRACE_SECONDS)
            context.if_interrupted(watch.completed(context.result_if_interrupted))
            if not is_ready:
                self._setup.tracker.spawn(self._amend(context.result_if_interrupted))
            raise
        except Exception:
            await watch.is_ready(None)  # or the next command would seem to share a file with it
            raise
        return watch.completed(result)

    def noted(self, result: Result) -> Result:
        """Add the user's part in a result and that of their hooks, and take out its secrets."""
        result = results.with_note(result, self._gate.proposal.revision)
        result = self._gate.hooks.noted(result) if self._gate.hooks else result
        return self._redactor.masked_result(result, is_from_files=self._is_for_files)

    async def _pass_and_run(self) -> Result:
        gate, workspace = self._gate, self._setup.workspace
        effects = gate.proposal.tool.effects(workspace)
        self._is_for_files = bool(effects.reads or effects.writes)
        gate.proposal = await gate.proposal.unmasked(effects, self._secrets.masked)
        passage = await self._admit(gate)
        if isinstance(passage, Stopped):
            self.context.note_stop(passage)
            return passage.result
        began_in = self.context.state.cwd
        result = await self._start(passage)
        if passage.permit.is_sandboxed and result.status is Status.FAILED:
            return await self._offer_outside(result, began_in)
        return result

    async def _admit(self, gate: Gate) -> Admitted | Stopped:
        """Pass the gate and save the earlier state. What cannot be saved is asked about first."""
        while isinstance(passage := await gate.admit(self.context), Admitted):
            self._check_interrupt()
            exposures = await self._watch.prepare(passage.decision, passage.effects)
            if not gate.must_ask_about(exposures):
                break
        return passage

    async def _start(self, admitted: Admitted) -> Result:
        self._check_interrupt()
        await self._guard_secrets(admitted)
        self._check_interrupt()
        self._admitted = admitted
        self.context.granted_reads += admitted.effects.reads
        self.context.is_sandboxed = admitted.permit.is_sandboxed
        self.context.if_interrupted(results.STOPPED)
        self._conversation.emit(CallStarted(self._call_id, admitted.permit))
        result = await self._watch.run(self._run_tool, admitted.decision, admitted.effects)
        if not admitted.permit.is_sandboxed:
            return result
        # The sandbox reports its own use of the machine, and not the command's.
        facts = evolve(result.facts, cpu_seconds=None, peak_memory_bytes=None)
        note = results.JOB_IN_SANDBOX * facts.job_running
        return results.with_note(evolve(result, facts=facts), note)

    async def _guard_secrets(self, admitted: Admitted) -> None:
        if self._is_for_files or admitted.effects.runs is not None:
            work = partial(
                self._secrets.redactor,
                self._setup.policy,
                admitted.effects,
                admitted.decision,
                self.context.state.cwd,
                is_approved=admitted.is_approved,
            )
            self.context.output_filter = self._redactor = await in_thread(work)
            self.context.hidden = self._redactor.hidden

    async def _run_tool(self) -> Result:
        self._check_interrupt()
        return await self._gate.proposal.run(self.context)

    def _check_interrupt(self) -> None:
        """An interrupt takes a turn of the event loop to get here; nothing may begin meanwhile."""
        if self._is_interrupted():
            raise asyncio.CancelledError

    async def _offer_outside(self, result: Result, began_in: Path) -> Result:
        context, state = self.context, self.context.state
        context.if_interrupted(result)
        stop = await asyncio.to_thread(self._setup.live_policy.sandbox.stopped, result.text)
        if not stop:
            return result
        context.if_interrupted(results.kept_in_sandbox(result, stop))
        ended_in, state.cwd = state.cwd, began_in
        passage: Admitted | Stopped | None = None
        try:
            gate = Gate(self._conversation, self._gate.proposal, sandbox_stop=stop)
            passage = await self._admit(gate)
        finally:
            if not isinstance(passage, Admitted):
                state.cwd = ended_in
        if isinstance(passage, Admitted):
            return results.with_note(await self._start(passage), results.RAN_OUTSIDE)
        return results.kept_in_sandbox(result, stop, passage.refusal)

    async def _amend(self, result: Result) -> None:
        await self._watch.is_ready(None)
        if (whole := self._watch.completed(result)) != result:
            self._conversation.emit(CallAmended(self._call_id, self.noted(whole)))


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
