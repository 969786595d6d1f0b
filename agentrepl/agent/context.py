"""One call's line to the agent: the `Context` of the tool protocol, and its way to the user."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from agentrepl.agent import results
from agentrepl.agent.approval import Request
from agentrepl.agent.conversation import Conversation
from agentrepl.calls import Call, LiveOutput, Progress, Result, Status
from agentrepl.events import CallConfirming, CallPrinted, CallProgressed, CallStarted
from agentrepl.policy.decision import Verdict
from agentrepl.tools import process
from agentrepl.tools.protocol import Effects, Previewable, Tool
from agentrepl.tools.state import ToolState
from agentrepl.tools.workspace import Workspace

# From the parent conversation, the call's id and a prompt. Cancelled means that the user said no.
RunSubagent = Callable[[Conversation, str, str], Awaitable[Result]]


class CallContext:
    def __init__(self, conversation: Conversation, call: Call, run_subagent: RunSubagent) -> None:
        self.was_refused = False
        self.result_if_interrupted = results.NOT_STARTED
        self._conversation = conversation
        self._setup = conversation.setup
        self._call = call
        self._run_subagent = run_subagent
        self._granted_reads: tuple[Path, ...] = ()

    async def admit(self, effects: Effects, tool: Tool | None = None) -> Result | None:
        """Put effects through the policy and, if it says so, to the user. None is a yes."""
        decision = self._setup.policy.judge(effects)
        if decision.verdict is not Verdict.ALLOW:
            if self._setup.approver is None:
                return results.blocked(decision.reason)
            changes = await tool.preview(self) if isinstance(tool, Previewable) else ()
            request = Request(self._call, effects, decision, changes, self._folder(effects))
            self._conversation.emit(CallConfirming(self._call.id))
            if not (await self._setup.approver.confirm(request)).allowed:
                self.was_refused = True
                return results.REFUSED
        self._granted_reads += effects.reads
        return None

    def _folder(self, effects: Effects) -> str:
        if effects.runs is None or self.state.cwd == self.workspace.root:
            return ""
        return self.workspace.display(self.state.cwd)

    @property
    def workspace(self) -> Workspace:
        return self._setup.workspace

    @property
    def state(self) -> ToolState:
        return self._conversation.state

    def show_output(self, live: LiveOutput) -> None:
        self._conversation.emit(CallPrinted(self._call.id, live))

    def show_progress(self, progress: Progress) -> None:
        self._conversation.emit(CallProgressed(self._call.id, progress))

    def if_interrupted(self, result: Result) -> None:
        self.result_if_interrupted = result

    def start_process(
        self, argv: Sequence[str], *, cwd: Path, pass_fds: Sequence[int] = ()
    ) -> process.Process:
        return process.start(argv, cwd=cwd, pass_fds=pass_fds)

    def may_read(self, path: Path) -> bool:
        real = self.workspace.resolve(str(path))
        return self._setup.policy.may_read(real) or any(
            real.is_relative_to(granted) for granted in self._granted_reads
        )

    async def authorize(self, effects: Effects) -> bool:
        asks = self._setup.policy.judge(effects).verdict is not Verdict.ALLOW
        denial = await self.admit(effects)
        if asks and self._setup.approver is not None:
            self._conversation.emit(CallStarted(self._call.id))  # the row is running again
        return denial is None

    async def ask_user(self, question: str, choices: Sequence[str]) -> str | None:
        if self._setup.approver is None:
            return None
        self._conversation.emit(CallConfirming(self._call.id))
        choice = await self._setup.approver.choose(question, choices)
        self._conversation.emit(CallStarted(self._call.id))
        return choice

    async def run_subagent(self, prompt: str) -> Result:
        result = await self._run_subagent(self._conversation, self._call.id, prompt)
        self.was_refused |= result.status is Status.CANCELLED
        return result
