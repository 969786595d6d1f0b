"""Takes one call through its gate, its tool and its hooks, and captures what it changed."""

import asyncio
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from pathlib import Path

from attrs import evolve

from agentrepl.agent.approval.gate import Admitted, Gate, Rejected, UserGate
from agentrepl.agent.calls import results
from agentrepl.agent.calls.jobs import JobSupervisor
from agentrepl.agent.calls.secrets import CallSecrets
from agentrepl.agent.calls.tool_context import CallContext
from agentrepl.agent.calls.write_lock import WorkspaceWriteLock
from agentrepl.agent.changes.capture import ChangeCapture
from agentrepl.agent.context.changed_files import with_changes_named
from agentrepl.core.calls import Result, Status, ToolError
from agentrepl.core.decision import Decision
from agentrepl.core.effects import Effects
from agentrepl.core.events import (
    CallAmended,
    CallStarted,
    CallWaiting,
)
from agentrepl.policy.sandbox.bubblewrap import OUTSIDE_WRITE, PROTECTED_WRITE
from agentrepl.undo.attribution import OtherChanges

_GRACE_SECONDS = 0.05  # an interrupt waits so long to learn what changed


class CallRun:
    """Runs one call. Its `gate`, `context`, `capture` and `secrets` serve this call alone.

    Call `run` while `holding_lock`, and pass the result, however it came, through `finalize`.
    """

    def __init__(
        self,
        gate: Gate,
        context: CallContext,
        capture: ChangeCapture,
        secrets: CallSecrets,
        write_lock: WorkspaceWriteLock,
        jobs: JobSupervisor,
    ) -> None:
        self.context = context
        self._gate = gate
        self._capture = capture
        self._secrets = secrets
        self._write_lock = write_lock
        self._jobs = jobs
        self._call_id = gate.proposal.call.id
        self._admitted: Admitted | None = None
        self._turn: asyncio.Task[object] | None = None

    def holding_lock(self, effects: Effects) -> AbstractAsyncContextManager[None]:
        """Wait until a call with these effects may write, saying on its row what it waits for."""
        if effects.spares_files:
            return nullcontext()
        return self._write_lock.for_call(
            self._call_id, effects, lambda what: self.context.emit(CallWaiting(self._call_id, what))
        )

    async def run(self, turn: "asyncio.Task[object] | None" = None) -> Result:
        """Admit and run the call, unless the `turn` is cancelled first. Raises `ToolError`.

        If it is cancelled, the `context` has the result so far.
        """
        self._turn = turn
        context, capture, gate = self.context, self._capture, self._gate
        try:
            context.if_interrupted(result := await self._admit_and_run())
            await capture.is_ready(None)
            if gate.preview:  # before a hook adds changes of its own
                result = gate.preview.compared(result, capture.completed(result).facts)
            if gate.hooks and (ran := self._admitted):
                await gate.hooks.run_after_hooks(
                    gate.proposal, result, capture, ran.decision, ran.effects
                )
        except asyncio.CancelledError:
            is_ready = await capture.is_ready(_GRACE_SECONDS)
            context.if_interrupted(capture.completed(context.result_if_interrupted))
            if not is_ready:
                capture.when_ready(partial(self._amend, context.result_if_interrupted))
            raise
        except Exception:
            await capture.is_ready(None)  # or the next command would seem to share a file with it
            raise
        if gate.hooks and gate.hooks.ends_turn:
            context.was_refused = context.ends_turn = True
        context.if_interrupted(result := capture.completed(result))
        if self._admitted and self._admitted.effects.runs is not None:
            return await with_changes_named(result, context.workspace.root, context.may_list)
        return result

    def finalize(self, result: Result) -> Result:
        """Add the user's part in a result and that of their hooks, and take out its secrets."""
        result = self._gate.hooks.add_reports(result) if self._gate.hooks else result
        return self._secrets.masked(results.with_note(result, self._gate.proposal.revision))

    async def _admit_and_run(self) -> Result:
        gate = self._gate
        effects = gate.proposal.tool.effects(self.context.workspace)
        gate.proposal = await self._secrets.restore(gate.proposal, effects)
        try:
            admission = await self._admit(gate)
        except ToolError:
            await self._secrets.find_for_failure(effects)
            raise
        if isinstance(admission, Rejected):
            self.context.note_rejection(admission)
            return admission.result
        state = self.context.state
        began_in, exported = state.cwd, state.environment.changes
        result = await self._start(admission)
        if not admission.permit.is_sandboxed or effects.input_to:
            return result
        self.context.if_interrupted(result)
        if refused := self.context.confinement.refused:
            return results.with_refused_hosts(result, {k: v.refusal for k, v in refused.items()})
        stop = await self._sandbox_stop(result, admission.decision)
        if stop and result.status is Status.FAILED:
            return await self._offer_outside(result, stop, began_in, exported)
        return results.with_failed_write(result, stop) if stop else result

    async def _sandbox_stop(self, result: Result, decision: Decision) -> str:
        """Say what the sandbox stopped, if anything, going by the output and by the command."""
        stop = await self.context.find_sandbox_stop(result.text)
        if result.status is not Status.FAILED and (
            decision.is_read_only or stop not in (OUTSIDE_WRITE, PROTECTED_WRITE)
        ):
            stop = ""  # it only showed such words, or got by without a network
        paths = (*decision.impact.writes, *decision.impact.deletes)
        closed = (path for path in paths if not self.context.may_write_in_sandbox(path))
        return stop or next((f"{OUTSIDE_WRITE}, to {path}" for path in closed), "")

    async def _admit(self, gate: Gate) -> Admitted | Rejected:
        """Pass the gate and save the earlier state. What cannot be saved is asked about first."""
        while isinstance(admission := await gate.admit(self.context), Admitted):
            self._check_interrupt()
            exposures = await self._capture.prepare(admission.decision, admission.effects)
            if not gate.must_ask_about(exposures):
                break
        return admission

    async def _start(self, admitted: Admitted) -> Result:
        self._check_interrupt()
        context, effects, decision = self.context, admitted.effects, admitted.decision
        if redactor := await self._secrets.find(
            effects, decision, is_approved=admitted.is_approved
        ):
            context.output_filter, context.confinement.hidden = redactor, redactor.hidden
        self._check_interrupt()
        self._admitted = admitted
        context.granted_reads += effects.reads
        context.is_sandboxed = admitted.permit.is_sandboxed
        context.confinement.repository = decision.repository
        context.if_interrupted(results.STOPPED)
        context.emit(CallStarted(self._call_id, admitted.permit))
        if effects.runs is not None:
            self._write_lock.command_started(self._call_id, decision.impact)
        result = await self._capture.run(self._run_tool, decision, effects)
        if result.facts.awaits_job:
            is_models = not isinstance(self._gate, UserGate)
            self._jobs.expect(self._call_id, context, self._add_job_changes, wakes=is_models)
        return result

    async def _add_job_changes(self, result: Result, others: OtherChanges) -> Result:
        facts = await self._capture.job_changes(result.facts, others)
        result = self._secrets.masked(evolve(result, facts=facts))
        return await with_changes_named(result, self.context.workspace.root, self.context.may_list)

    async def _run_tool(self) -> Result:
        self._check_interrupt()
        return await self._gate.proposal.run(self.context)

    def _check_interrupt(self) -> None:
        """Stop now if the turn is interrupted. The cancellation itself arrives a step later."""
        if self._turn and self._turn.cancelling():
            raise asyncio.CancelledError

    async def _offer_outside(
        self, result: Result, stop: str, began_in: Path, exported: Mapping[str, str | None]
    ) -> Result:
        """Offer to run a command that the sandbox has stopped again, outside it."""
        context, state = self.context, self.context.state
        context.if_interrupted(results.kept_in_sandbox(result, stop))
        ended_in, state.cwd = state.cwd, began_in
        ended_with, state.environment.changes = state.environment.changes, exported
        admission: Admitted | Rejected | None = None
        try:
            gate = self._gate.further(sandbox_stop=stop)
            admission = await self._admit(gate)
        finally:
            if not isinstance(admission, Admitted):
                state.cwd, state.environment.changes = ended_in, ended_with
        if isinstance(admission, Admitted):
            return results.with_note(await self._start(admission), results.RAN_OUTSIDE)
        return results.kept_in_sandbox(result, stop, admission.refusal)

    def _amend(self, result: Result) -> None:
        """Emit an interrupted call's result again, now that its changes are known."""
        if (whole := self._capture.completed(result)) != result:
            self.context.emit(CallAmended(self._call_id, self.finalize(whole)))
