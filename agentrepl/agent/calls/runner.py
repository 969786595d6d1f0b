"""Runs the calls of one response: neighbours that only read together, all others in order."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from attrs import evolve

from agentrepl.agent.approval.command_preview import PreviewService
from agentrepl.agent.approval.edit_batch import EditBatch
from agentrepl.agent.approval.gate import Admitted, Gate, Rejected, UserGate
from agentrepl.agent.approval.judgement import Auditor
from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.agent.approval.proposal import Proposal
from agentrepl.agent.calls import results
from agentrepl.agent.calls.jobs import JobSupervisor
from agentrepl.agent.calls.sandbox import ConversationSandbox
from agentrepl.agent.calls.tool_context import CallContext, RunSubagent
from agentrepl.agent.calls.write_lock import WorkspaceWriteLock
from agentrepl.agent.changes.capture import ChangeCapture
from agentrepl.agent.changes.snapshot_tracker import SnapshotTracker
from agentrepl.agent.context.changed_files import with_changes_named
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks.calls import CallHooks
from agentrepl.agent.hooks.runner import HookRunner
from agentrepl.core.approval import Approver
from agentrepl.core.calls import Call, Result, Status, ToolError
from agentrepl.core.decision import Decision
from agentrepl.core.effects import Effects
from agentrepl.core.events import (
    CallAmended,
    CallFinished,
    CallStarted,
    CallWaiting,
    ResponseFinished,
)
from agentrepl.core.frozen import frozen
from agentrepl.core.runtime.cancellation import in_thread
from agentrepl.policy.sandbox.bubblewrap import OUTSIDE_WRITE, PROTECTED_WRITE
from agentrepl.policy.secrets.registry import SecretRegistry
from agentrepl.undo.attribution import OtherChanges

_GRACE_SECONDS = 0.05  # an interrupt waits so long to learn what changed

_log = logging.getLogger(__name__)


class CallRunner:
    """Runs calls for a conversation and its subagents, giving each its gate, hooks and context."""

    def __init__(
        self,
        policy: LivePolicy,
        sandbox: ConversationSandbox,
        auditor: Auditor,
        approver: Approver | None,
        hooks: HookRunner,
        tracker: SnapshotTracker,
        write_lock: WorkspaceWriteLock,
        jobs: JobSupervisor,
        previews: PreviewService,
    ) -> None:
        self._previews = previews
        self._jobs = jobs
        self._policy = policy
        self.sandbox = sandbox
        self._auditor = auditor
        self._approver = approver
        self._hooks = hooks
        self._tracker = tracker
        self._write_lock = write_lock
        self._secrets = SecretRegistry()

    async def run_batch(
        self,
        conversation: Conversation,
        response: ResponseFinished,
        run_subagent: RunSubagent | None,
    ) -> bool:
        """Run the calls of a response, and say whether a refusal has ended the turn."""
        edits = EditBatch(conversation, response.calls, self._secrets.masked)

        def new_run(proposal: Proposal, is_interrupted: Callable[[], bool]) -> CallRun:
            hooks = CallHooks(conversation, proposal.call, self._hooks, self._tracker.objects)
            gate = self._new_gate(Gate, conversation, proposal, hooks, edits)
            return self._new_run(conversation, gate, run_subagent, is_interrupted)

        batch = CallBatch(conversation, response, new_run, self._write_lock, edits, self.sandbox)
        await batch.run()
        return batch.ends_turn

    def new_user_run(self, conversation: Conversation, proposal: Proposal) -> "CallRun":
        """Return the run of a call that the user made, which needs no approval and has no hooks."""
        gate = self._new_gate(UserGate, conversation, proposal, hooks=None)
        return self._new_run(conversation, gate, run_subagent=None, is_interrupted=lambda: False)

    def new_single_run(self, conversation: Conversation, proposal: Proposal) -> "CallRun":
        """Return the run of a command's shell line or another agent's call, judged as any call."""
        hooks = CallHooks(conversation, proposal.call, self._hooks, self._tracker.objects)
        gate = self._new_gate(Gate, conversation, proposal, hooks)
        return self._new_run(conversation, gate, run_subagent=None, is_interrupted=lambda: False)

    def _new_gate(
        self,
        kind: type[Gate],
        conversation: Conversation,
        proposal: Proposal,
        hooks: CallHooks | None,
        edits: EditBatch | None = None,
    ) -> Gate:
        return kind(
            conversation,
            proposal,
            self._policy,
            self._auditor,
            self._approver,
            self._tracker,
            hooks=hooks,
            edits=edits,
            previews=self._previews,
        )

    def _new_run(
        self,
        conversation: Conversation,
        gate: Gate,
        run_subagent: RunSubagent | None,
        is_interrupted: Callable[[], bool],
    ) -> "CallRun":
        context = CallContext(
            conversation, gate, self._policy, self.sandbox, self._approver, run_subagent
        )
        return CallRun(
            conversation,
            gate,
            context,
            self._policy,
            self._secrets,
            self._tracker,
            self._write_lock,
            self._jobs,
            is_interrupted,
        )


@frozen
class _ParsedCall:
    proposal: Proposal
    effects: Effects

    @property
    def only_reads_files(self) -> bool:
        """Say whether it only reads files. A task or a question has no effects, yet may do more."""
        return bool(self.effects.reads) and self.effects.only_reads


class CallBatch:
    """Runs the calls of one response.

    After a refusal, only those that read files still run, and the edits that the user picked.
    """

    def __init__(
        self,
        conversation: Conversation,
        response: ResponseFinished,
        new_run: Callable[[Proposal, Callable[[], bool]], "CallRun"],
        write_lock: WorkspaceWriteLock,
        edits: EditBatch,
        sandbox: ConversationSandbox,
    ) -> None:
        self.ends_turn = False
        self._sandbox = sandbox
        self._edits = edits
        self._was_refused = False
        self._conversation = conversation
        self._response = response
        self._new_run = new_run
        self._write_lock = write_lock
        self._turn = asyncio.current_task()

    async def run(self) -> None:
        readers: list[_ParsedCall] = []
        for call in self._response.calls:
            # Not up front: an earlier call may change where a path leads.
            parsed = self._parse(call)
            if isinstance(parsed, Result):
                self._finish(call, parsed)
            elif parsed.effects.only_reads:
                readers.append(parsed)
            else:
                await self._run_together(readers)
                await self._run_together([parsed])
                readers = []
        await self._run_together(readers)

    def _parse(self, call: Call) -> _ParsedCall | Result:
        tools, workspace = self._conversation.tools, self._conversation.workspace
        if call.name not in tools:
            return results.unknown_tool(call.name, (n for n in tools if not tools[n].is_deferred))
        if call.id in self._response.broken_arguments:
            return results.broken_arguments(self._response.broken_arguments[call.id])
        try:
            spec = self._sandbox.seeing_temp(tools[call.name])
            tool = spec.parse(call.arguments)
            return _ParsedCall(Proposal(call, spec, tool), tool.effects(workspace))
        except Exception as error:  # noqa: BLE001 (a tool's fault fails its row alone)
            return failure_of(call, error)

    async def _run_together(self, group: list[_ParsedCall]) -> None:
        async with asyncio.TaskGroup() as tasks:
            for parsed in group:
                call = parsed.proposal.call
                is_decided = self._edits.is_decided(call.id, has_turn_ended=self.ends_turn)
                if self._was_refused and not (parsed.only_reads_files or is_decided):
                    self._finish(call, results.SKIPPED)
                else:
                    tasks.create_task(self._run_one(parsed))

    async def _run_one(self, parsed: _ParsedCall) -> None:
        conversation, call, effects = self._conversation, parsed.proposal.call, parsed.effects
        call_run = self._new_run(parsed.proposal, self._is_interrupted)
        context, result = call_run.context, results.ABANDONED
        hold = self._write_lock.for_call(call.id, effects, call_run.show_wait)
        try:
            async with nullcontext() if effects.spares_files else hold:
                result = await call_run.run()
            if result.status is Status.SUCCEEDED:
                conversation.visited.update(effects.reads, effects.writes)
        except asyncio.CancelledError:
            result = context.result_if_interrupted
            raise
        except Exception as error:  # noqa: BLE001 (a tool's fault fails its row alone)
            result = failure_of(call, error)
        finally:
            if not parsed.only_reads_files:
                conversation.searched.clear()
            self._was_refused |= context.was_refused
            self.ends_turn |= context.ends_turn
            self._finish(call, call_run.finalize(result))

    def _is_interrupted(self) -> bool:
        return bool(self._turn and self._turn.cancelling())

    def _finish(self, call: Call, result: Result) -> None:
        self._conversation.emit(CallFinished(call.id, result))


class CallRun:
    """Takes one call through its gate, its tool and its hooks, and captures what it changed."""

    def __init__(
        self,
        conversation: Conversation,
        gate: Gate,
        context: CallContext,
        policy: LivePolicy,
        secrets: SecretRegistry,
        tracker: SnapshotTracker,
        write_lock: WorkspaceWriteLock,
        jobs: JobSupervisor,
        is_interrupted: Callable[[], bool],
    ) -> None:
        self.context = context
        self._conversation = conversation
        self._gate = gate
        self._policy = policy
        self._secrets = secrets
        self._tracker = tracker
        self._write_lock = write_lock
        self._jobs = jobs
        self._is_interrupted = is_interrupted
        self._call_id = gate.proposal.call.id
        self._admitted: Admitted | None = None
        self._redactor = secrets.known()
        self._is_for_files = False
        self._capture = ChangeCapture(tracker, self._call_id, conversation.emit, conversation.sync)

    async def run(self) -> Result:
        """Admit and run the call. Raises `ToolError`.

        If it is cancelled, the `context` has the result so far.
        """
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
                self._tracker.spawn(self._amend(context.result_if_interrupted))
            raise
        except Exception:
            await capture.is_ready(None)  # or the next command would seem to share a file with it
            raise
        context.if_interrupted(result := capture.completed(result))
        if self._admitted and self._admitted.effects.runs is not None:
            return await with_changes_named(result, context.workspace.root, context.may_list)
        return result

    def show_wait(self, obstacle: str) -> None:
        """Say on the row what the call waits for."""
        self._conversation.emit(CallWaiting(self._call_id, obstacle))

    def finalize(self, result: Result) -> Result:
        """Add the user's part in a result and that of their hooks, and take out its secrets."""
        result = results.with_note(result, self._gate.proposal.revision)
        result = self._gate.hooks.add_reports(result) if self._gate.hooks else result
        return self._redactor.masked_result(result, is_from_files=self._is_for_files)

    async def _admit_and_run(self) -> Result:
        gate, workspace = self._gate, self._conversation.workspace
        effects = gate.proposal.tool.effects(workspace)
        self._is_for_files = bool(effects.reads or effects.writes)
        gate.proposal = await gate.proposal.with_secrets_restored(effects, self._secrets.masked)
        try:
            admission = await self._admit(gate)
        except ToolError:  # an edit that fails in its preview quotes the file
            if self._is_for_files:
                decision = await asyncio.to_thread(self._policy.current.judge, effects)
                await self._guard_secrets(effects, decision, is_approved=False)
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
        await self._guard_secrets(
            admitted.effects, admitted.decision, is_approved=admitted.is_approved
        )
        self._check_interrupt()
        self._admitted = admitted
        self.context.granted_reads += admitted.effects.reads
        self.context.is_sandboxed = admitted.permit.is_sandboxed
        self.context.confinement.repository = admitted.decision.repository
        self.context.if_interrupted(results.STOPPED)
        self._conversation.emit(CallStarted(self._call_id, admitted.permit))
        if admitted.effects.runs is not None:
            self._write_lock.command_started(self._call_id, admitted.decision.impact)
        result = await self._capture.run(self._run_tool, admitted.decision, admitted.effects)
        if not result.facts.awaits_job:
            return result
        is_models = not isinstance(self._gate, UserGate)
        self._jobs.expect(self._call_id, self.context, self._add_job_changes, wakes=is_models)
        return result

    async def _add_job_changes(self, result: Result, others: OtherChanges) -> Result:
        facts = await self._capture.job_changes(result.facts, others)
        result = self._redactor.masked_result(evolve(result, facts=facts), is_from_files=False)
        return await with_changes_named(result, self.context.workspace.root, self.context.may_list)

    async def _guard_secrets(
        self, effects: Effects, decision: Decision, *, is_approved: bool
    ) -> None:
        """Set up the masking of secrets in this call's output."""
        if self._is_for_files or effects.runs is not None:
            work = partial(
                self._secrets.redactor,
                self._policy.current,
                effects,
                decision,
                self.context.state.cwd,
                is_approved=is_approved,
                exported=self.context.state.environment.variables,
            )
            self.context.output_filter = self._redactor = await in_thread(work)
            self.context.confinement.hidden = self._redactor.hidden

    async def _run_tool(self) -> Result:
        self._check_interrupt()
        return await self._gate.proposal.run(self.context)

    def _check_interrupt(self) -> None:
        """Stop now if the turn is interrupted. The cancellation itself arrives a step later."""
        if self._is_interrupted():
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

    async def _amend(self, result: Result) -> None:
        """Emit an interrupted call's result again, once its changes are known."""
        await self._capture.is_ready(None)
        if (whole := self._capture.completed(result)) != result:
            self._conversation.emit(CallAmended(self._call_id, self.finalize(whole)))


def failure_of(call: Call, error: Exception) -> Result:
    if isinstance(error, ToolError):
        return error.result
    _log.error("The tool %s crashed", call.name, exc_info=error)
    return results.crashed(error)
