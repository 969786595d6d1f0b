"""One call from its gate to its result: admitted, run under a watch, and shown to the hooks."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path

from attrs import evolve

from agentrepl.agent import results
from agentrepl.agent.context import CallContext, RunSubagent
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.gate import Admitted, Gate, Stopped
from agentrepl.agent.watch import Watch
from agentrepl.calls import Result, Status
from agentrepl.cancelling import in_thread
from agentrepl.events import CallAmended, CallStarted

_GRACE_SECONDS = 0.05  # an interrupt waits so long to learn what changed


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
        self._watch = Watch(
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
