"""Runs the calls of one response: consecutive reads together, and all others in order."""

import asyncio
import logging
from collections.abc import Callable

from agentrepl.agent.approval.command_preview import PreviewService
from agentrepl.agent.approval.edit_batch import EditBatch
from agentrepl.agent.approval.gate import Gate, UserGate
from agentrepl.agent.approval.judgement import Auditor
from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.agent.approval.proposal import Proposal
from agentrepl.agent.calls import results
from agentrepl.agent.calls.call_run import CallRun
from agentrepl.agent.calls.jobs import JobSupervisor
from agentrepl.agent.calls.sandbox import ConversationSandbox
from agentrepl.agent.calls.secrets import CallSecrets
from agentrepl.agent.calls.tool_context import CallContext, RunSubagent
from agentrepl.agent.calls.write_lock import WorkspaceWriteLock
from agentrepl.agent.changes.capture import ChangeCapture
from agentrepl.agent.changes.snapshot_tracker import SnapshotTracker
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks.calls import CallHooks
from agentrepl.agent.hooks.runner import HookRunner
from agentrepl.core.approval import Approver
from agentrepl.core.calls import Call, Result, Status, ToolError
from agentrepl.core.effects import Effects
from agentrepl.core.events import (
    CallFinished,
    ResponseFinished,
)
from agentrepl.core.frozen import frozen
from agentrepl.policy.secrets.registry import SecretRegistry

_log = logging.getLogger(__name__)


class CallRunner:
    """Puts together the `CallRun` of each call that a conversation or its subagents make."""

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

        def new_run(proposal: Proposal) -> CallRun:
            return self._new_run(Gate, conversation, proposal, edits, run_subagent)

        batch = CallBatch(conversation, response, new_run, edits, self.sandbox)
        await batch.run()
        return batch.ends_turn

    def new_user_run(self, conversation: Conversation, proposal: Proposal) -> CallRun:
        """Return the run of a call that the user made, which needs no approval and has no hooks."""
        return self._new_run(UserGate, conversation, proposal)

    def new_single_run(self, conversation: Conversation, proposal: Proposal) -> CallRun:
        """Return the run of a custom command's shell line, which is judged as any call."""
        return self._new_run(Gate, conversation, proposal)

    def new_relayed_run(self, conversation: Conversation, proposal: Proposal) -> CallRun:
        """Return the run of another agent's call, which is judged as any call."""
        return self._new_run(Gate, conversation, proposal, is_relayed=True)

    def _new_run(
        self,
        kind: type[Gate],
        conversation: Conversation,
        proposal: Proposal,
        edits: EditBatch | None = None,
        run_subagent: RunSubagent | None = None,
        *,
        is_relayed: bool = False,
    ) -> CallRun:
        call, policy, tracker = proposal.call, self._policy, self._tracker
        hooks = CallHooks(conversation, call, self._hooks, tracker.objects, is_relayed=is_relayed)
        gate = kind(
            conversation,
            proposal,
            policy,
            self._auditor,
            self._approver,
            tracker,
            hooks=None if kind is UserGate else hooks,
            edits=edits,
            previews=self._previews,
        )
        return CallRun(
            gate,
            CallContext(conversation, gate, policy, self.sandbox, self._approver, run_subagent),
            ChangeCapture(tracker, call.id, conversation.emit, conversation.sync),
            CallSecrets(self._secrets, policy, conversation.state),
            self._write_lock,
            self._jobs,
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
        new_run: Callable[[Proposal], CallRun],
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
        call_run = self._new_run(parsed.proposal)
        context, result = call_run.context, results.ABANDONED
        try:
            async with call_run.holding_lock(effects):
                result = await call_run.run(self._turn)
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

    def _finish(self, call: Call, result: Result) -> None:
        self._conversation.emit(CallFinished(call.id, result))


def failure_of(call: Call, error: Exception) -> Result:
    """Return the result of a call that raised, and log the traceback of a crash."""
    if isinstance(error, ToolError):
        return error.result
    _log.error("The tool %s crashed", call.name, exc_info=error)
    return results.crashed(error)
