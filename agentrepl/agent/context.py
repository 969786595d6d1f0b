"""One call from its gate to its result, and the `Context` that its tool is given."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from attrs import evolve

from agentrepl.agent import results
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.gate import Admitted, Gate, Stopped
from agentrepl.agent.hooking import CallHooks
from agentrepl.agent.proposal import Proposal
from agentrepl.agent.tracking import Watch
from agentrepl.calls import LiveOutput, Progress, Result, Status
from agentrepl.events import (
    CallAmended,
    CallConfirming,
    CallPrinted,
    CallProgressed,
    CallStarted,
    ModelTold,
)
from agentrepl.policy.decision import Verdict
from agentrepl.tools import process
from agentrepl.tools.protocol import Effects
from agentrepl.tools.state import ToolState
from agentrepl.tools.workspace import Workspace

# From the parent, the call's id, a prompt and a description. Cancelled means that the user said no.
RunSubagent = Callable[[Conversation, str, str, str], Awaitable[Result]]

_GRACE_SECONDS = 0.05  # an interrupt waits so long to learn what changed


class CallContext:
    def __init__(
        self,
        conversation: Conversation,
        proposal: Proposal,
        run_subagent: RunSubagent,
        is_interrupted: Callable[[], bool],
    ) -> None:
        self.was_refused = False
        self.ends_turn = False
        self.result_if_interrupted = results.NOT_STARTED
        self._conversation = conversation
        self._setup = conversation.setup
        self._call_id = proposal.call.id
        self._hooks = CallHooks(conversation, proposal.call)
        self._gate = Gate(conversation, proposal, hooks=self._hooks)
        self._admitted: Admitted | None = None
        self._run_subagent = run_subagent
        self._is_interrupted = is_interrupted
        self._granted_reads: tuple[Path, ...] = ()
        self._is_sandboxed = False
        self._watch = Watch(self._setup.tracker)

    def noted(self, result: Result) -> Result:
        """With the user's part in it, and that of their hooks."""
        return self._hooks.noted(results.with_note(result, self._gate.proposal.revision))

    async def run(self) -> Result:
        try:
            self.if_interrupted(result := await self._pass_and_run())
            await self._watch.is_ready(None)
            if ran := self._admitted:
                proposal = self._gate.proposal
                await self._hooks.after(proposal, result, self._watch, ran.decision, ran.effects)
        except asyncio.CancelledError:
            if await self._watch.is_ready(_GRACE_SECONDS):
                self.if_interrupted(self._watch.completed(self.result_if_interrupted))
            else:
                self._setup.tracker.spawn(self._amend(self.result_if_interrupted))
            raise
        return self._watch.completed(result)

    async def _amend(self, result: Result) -> None:
        await self._watch.is_ready(None)
        if (whole := self._watch.completed(result)) != result:
            self._conversation.emit(CallAmended(self._call_id, self.noted(whole)))

    async def _pass_and_run(self) -> Result:
        passage = await self._gate.admit(self)
        if isinstance(passage, Stopped):
            self._note(passage)
            return passage.result
        began_in = self.state.cwd
        result = await self._start(passage)
        if self._is_sandboxed and result.status is Status.FAILED:
            return await self._offer_outside(result, began_in)
        return result

    async def _start(self, admitted: Admitted) -> Result:
        self._check_interrupt()
        self._admitted = admitted
        self._granted_reads += admitted.effects.reads
        self._is_sandboxed = admitted.permit.is_sandboxed
        self.if_interrupted(results.STOPPED)
        self._conversation.emit(CallStarted(self._call_id, admitted.permit))
        result = await self._watch.run(self._run_tool, admitted.decision, admitted.effects)
        if not self._is_sandboxed:
            return result
        # The sandbox reports its own use of the machine, and not the command's.
        result = evolve(
            result, facts=evolve(result.facts, cpu_seconds=None, peak_memory_bytes=None)
        )
        return results.with_note(result, results.JOB_IN_SANDBOX * result.facts.job_running)

    async def _run_tool(self) -> Result:
        self._check_interrupt()
        return await self._gate.proposal.run(self)

    def _check_interrupt(self) -> None:
        """An interrupt takes a turn of the event loop to get here; nothing may begin meanwhile."""
        if self._is_interrupted():
            raise asyncio.CancelledError

    async def _offer_outside(self, result: Result, began_in: Path) -> Result:
        self.if_interrupted(result)
        stop = await asyncio.to_thread(self._setup.oversight.sandbox.stopped, result.text)
        if not stop:
            return result
        self.if_interrupted(results.kept_in_sandbox(result, stop))
        ended_in, self.state.cwd = self.state.cwd, began_in
        passage: Admitted | Stopped | None = None
        try:
            gate = Gate(self._conversation, self._gate.proposal, sandbox_stop=stop)
            passage = await gate.admit(self)
        finally:
            if not isinstance(passage, Admitted):
                self.state.cwd = ended_in
        if isinstance(passage, Admitted):
            return results.with_note(await self._start(passage), results.RAN_OUTSIDE)
        return results.kept_in_sandbox(result, stop, passage.refusal)

    def _note(self, stopped: Stopped) -> None:
        if stopped.refusal:
            self.was_refused = True
            self.ends_turn |= stopped.refusal.timed_out or not stopped.refusal.reason.strip()

    @property
    def workspace(self) -> Workspace:
        return self._setup.workspace

    @property
    def state(self) -> ToolState:
        return self._conversation.state

    def show_output(self, live: LiveOutput) -> None:
        self._conversation.emit(CallPrinted(self._call_id, live))

    def show_progress(self, progress: Progress) -> None:
        self._conversation.emit(CallProgressed(self._call_id, progress))

    def if_interrupted(self, result: Result) -> None:
        self.result_if_interrupted = result

    async def start_process(
        self, argv: Sequence[str], *, cwd: Path, pass_fds: Sequence[int] = ()
    ) -> process.Process:
        if self._is_sandboxed:
            argv = await asyncio.to_thread(self._setup.oversight.sandbox.wrap, argv, cwd=cwd)
        return process.start(argv, cwd=cwd, pass_fds=pass_fds)

    def may_read(self, path: Path) -> bool:
        real, policy = self.workspace.resolve(str(path)), self._setup.oversight.policy
        if real in self._granted_reads:
            return True
        return not policy.forbids_reading(real) and self._is_covered(real)

    def may_list(self, path: Path) -> bool:
        place = self.workspace.resolve(str(path.parent)) / path.name
        policy = self._setup.oversight.policy
        if not self._is_covered(place):
            return False
        # A secret's name is no secret, but what a rule denies is not named either.
        return (
            not policy.forbids_reading(place)
            or policy.judge(Effects(reads=(place,))).verdict is not Verdict.DENY
        )

    def _is_covered(self, path: Path) -> bool:
        is_granted = any(path.is_relative_to(granted) for granted in self._granted_reads)
        return is_granted or self._setup.oversight.policy.may_read(path)

    async def authorize(self, effects: Effects) -> bool:
        gate = Gate(self._conversation, self._gate.proposal, found=effects)
        passage = await gate.admit(self)
        if gate.has_asked:
            self._conversation.emit(CallStarted(self._call_id))  # the row is running again
        if isinstance(passage, Stopped):
            self._note(passage)
            if passage.refusal and passage.refusal.reason.strip():
                self._conversation.emit(ModelTold(results.part_refused(passage.refusal.reason)))
            return False
        self._granted_reads += effects.reads
        return True

    @property
    def can_ask(self) -> bool:
        return self._setup.approver is not None

    async def ask_user(self, question: str, choices: Sequence[str]) -> str | None:
        if self._setup.approver is None:
            return None
        self._conversation.emit(CallConfirming(self._call_id))
        choice = await self._setup.approver.choose(question, choices)
        self._conversation.emit(CallStarted(self._call_id))
        return choice

    async def run_subagent(self, prompt: str, description: str = "") -> Result:
        result = await self._run_subagent(self._conversation, self._call_id, prompt, description)
        if result.status is Status.CANCELLED:
            self.was_refused = self.ends_turn = True
        return result
