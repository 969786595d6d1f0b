"""Implements the `Context` that a tool is given, and keeps what the tool leaves in it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

from agentrepl.agent.approval.gate import Gate, Rejected, UserGate
from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.agent.calls import results
from agentrepl.agent.calls.sandbox import ConversationSandbox, SandboxedCommand
from agentrepl.agent.conversation import Conversation
from agentrepl.core.approval import Approver
from agentrepl.core.calls import Call, LiveOutput, Progress, Result, Status
from agentrepl.core.decision import Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.events import (
    CallConfirming,
    CallPrinted,
    CallProgressed,
    CallStarted,
    ModelTold,
)
from agentrepl.core.fs.workspace import Workspace
from agentrepl.tools.shell import process
from agentrepl.tools.shell.capture import OutputFilter
from agentrepl.tools.state import ToolState

# Takes the parent, the call's id, a prompt, a description and the subagent's name.
# A cancelled result is a refusal.
RunSubagent = Callable[[Conversation, str, str, str, str], Awaitable[Result]]


class CallContext:
    """Serves one call's tool. `tools.protocol.Context` describes the methods that a tool uses."""

    def __init__(
        self,
        conversation: Conversation,
        gate: Gate,
        policy: LivePolicy,
        sandbox: ConversationSandbox,
        approver: Approver | None,
        run_subagent: RunSubagent | None = None,
    ) -> None:
        self.granted_reads: tuple[Path, ...] = ()
        self.is_sandboxed = False
        self.confinement = SandboxedCommand(lambda found: gate.further(found=found).admit(self))
        self.output_filter: OutputFilter | None = None
        self.was_refused = False
        self.ends_turn = False
        self.result_if_interrupted = results.NOT_STARTED
        self.emit = conversation.emit
        self._conversation = conversation
        self._policy = policy
        self._sandbox = sandbox
        self._approver = approver
        self._gate = gate
        self._call_id = gate.proposal.call.id
        self._run_subagent = run_subagent

    def note_rejection(self, rejected: Rejected) -> None:
        """Note a refusal by the user. One with no reason, or a timeout, ends the turn."""
        if refusal := rejected.refusal:
            self.was_refused = True
            self.ends_turn |= refusal.timed_out or not (
                refusal.reason.strip() or refusal.is_skipped
            )

    @property
    def workspace(self) -> Workspace:
        return self._conversation.workspace

    @property
    def state(self) -> ToolState:
        return self._conversation.state

    def show_output(self, live: LiveOutput) -> None:
        self.emit(CallPrinted(self._call_id, live))

    def show_progress(self, progress: Progress) -> None:
        self.emit(CallProgressed(self._call_id, progress))

    def if_interrupted(self, result: Result) -> None:
        self.result_if_interrupted = result

    async def start_process(
        self, argv: Sequence[str], *, cwd: Path, pass_fds: Sequence[int] = (), tty: bool = False
    ) -> process.Process:
        launch = partial(
            process.start, cwd=cwd, pass_fds=pass_fds, tty=tty, stopping=self.state.stopping
        )
        if not self.is_sandboxed:
            return launch(argv)
        return await self._sandbox.start(self.confinement, argv, cwd, launch)

    async def find_sandbox_stop(self, output: str) -> str:
        """Return the sign in a command's output that the sandbox stopped it, or nothing."""
        return await asyncio.to_thread(self._sandbox.sandbox.stopped, output)

    def outside_path(self, path: Path) -> Path:
        return self.workspace.resolve(self._sandbox.sandbox.locate(str(path)))

    def may_write_in_sandbox(self, path: Path) -> bool:
        return self._sandbox.sandbox.is_writable(path)

    def may_read(self, path: Path) -> bool:
        real, policy = self.workspace.resolve(str(path)), self._policy.current
        if real in self.granted_reads:
            return True
        return not policy.forbids_reading(real) and self._is_covered(real)

    def may_list(self, path: Path) -> bool:
        place = self.workspace.resolve(str(path.parent)) / path.name
        policy = self._policy.current
        if not self._is_covered(place):
            return False
        # A secret's name is no secret, but what a rule denies is not named either.
        return (
            not policy.forbids_reading(place)
            or policy.judge(Effects(reads=(place,))).verdict is not Verdict.DENY
        )

    def _is_covered(self, path: Path) -> bool:
        is_granted = any(path.is_relative_to(granted) for granted in self.granted_reads)
        return is_granted or self._policy.current.may_read(path)

    def calls_answered_with(self, text: str) -> list[Call]:
        if isinstance(self._gate, UserGate):  # what the user attaches is sent whole
            return []
        history = self._conversation.history
        return [
            Call(call_id, call.name, call.arguments)
            for call_id, result in history.ledger.results.items()
            if result.text == text and (call := history.ledger.calls.get(call_id))
            if history.is_sent(call_id)
        ]

    async def authorize(self, effects: Effects) -> bool:
        gate = self._gate.further(found=effects)
        admission = await gate.admit(self)
        if gate.has_asked:
            self.emit(CallStarted(self._call_id))  # the row is running again
        if isinstance(admission, Rejected):
            self.note_rejection(admission)
            if admission.refusal and admission.refusal.reason.strip():
                self.emit(ModelTold(results.step_refused_note(admission.refusal.reason)))
            return False
        self.granted_reads += effects.reads
        return True

    @property
    def can_ask(self) -> bool:
        return self._approver is not None

    async def ask_user(self, question: str, choices: Sequence[str]) -> str | None:
        if self._approver is None:
            return None
        self.emit(CallConfirming(self._call_id))
        choice = await self._approver.choose(question, choices)
        self.emit(CallStarted(self._call_id))
        return choice

    async def run_subagent(self, prompt: str, description: str = "", agent: str = "") -> Result:
        if self._run_subagent is None:
            return Result.failed(
                "A subagent cannot start another. Do this yourself.", "nested too deep"
            )
        result = await self._run_subagent(
            self._conversation, self._call_id, prompt, description, agent
        )
        if result.status is Status.CANCELLED:
            self.was_refused = self.ends_turn = True
        return result
