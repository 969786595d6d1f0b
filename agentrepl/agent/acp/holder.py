"""Takes a call that an agent holds through our gate and our snapshots, and then lets it go."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from attrs import Factory, define, evolve

from agentrepl.agent.acp.calls import AgentCall, Ending, Release
from agentrepl.agent.acp.profiles import Profile
from agentrepl.agent.approval.proposal import Proposal
from agentrepl.agent.calls.runner import CallRunner, failure_of
from agentrepl.agent.calls.write_lock import WorkspaceWriteLock
from agentrepl.agent.changes.snapshot_tracker import SnapshotTracker
from agentrepl.agent.conversation import Conversation
from agentrepl.core.approval import Answer, Approver, Request
from agentrepl.core.calls import (
    AGENT_CALL,
    Call,
    ChangeKind,
    FileChange,
    FileState,
    Result,
    ToolError,
)
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import diffs
from agentrepl.core.fs.encodings import MAX_WHOLE_BYTES, read_or_empty
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.json_data import Json
from agentrepl.policy.secrets.redactor import Redactor
from agentrepl.store.importers import fields
from agentrepl.tools.protocol import Context, ToolSpec
from agentrepl.undo.attribution import ChangeSet

# How long the next call waits for one of an agent that `leaves_commands`.
REPORT_SECONDS = 3.0  # if that has not even been reported
YIELD_SECONDS = 10.0  # if it runs: after so long Codex itself goes on without it
_EDITED = "The user edited your command. The result is for theirs:\n{}"


@define(eq=False)
class Hold:
    """Holds the state of one call, from the agent's question to our answer and beyond."""

    call: AgentCall
    asked: Call
    release: "asyncio.Future[Release]" = Factory(asyncio.Future)
    context: Context | None = None  # once it runs
    allowed: Effects = Factory(Effects)
    ends_turn: bool = False
    raw_result: Result | None = None

    @property
    def is_released(self) -> bool:
        return self.context is not None

    async def allows(self, again: Effects) -> bool:
        """Answer a further question about the call, which is judged only if it asks for more."""
        if not (await asyncio.shield(self.release)).is_allowed or self.context is None:
            return False
        is_same_command = again.runs in (
            None,
            self.allowed.runs,
            self.asked.arguments.get("command"),
        )
        if is_same_command and set(again.writes) <= set(self.allowed.writes):
            return True
        return not self.call.ending and await self.context.authorize(again)


@frozen
class _HeldTool:
    """Stands for the agent's tool. To run it is to release the call, and wait for its end."""

    hold: Hold
    arguments: Json
    tracker: SnapshotTracker

    def effects(self, workspace: Workspace) -> Effects:
        return self.hold.call.effects(evolve(self.hold.asked, arguments=self.arguments))

    async def run(self, context: Context) -> Result:
        hold, effects = self.hold, self.effects(context.workspace)
        release = self._release(effects)
        befores = await self._states(effects.writes)
        hold.context, hold.allowed = context, effects
        # Our own search would pass over guarded files, so the gate's redactor lacks their lines.
        if isinstance(context.output_filter, Redactor) and hold.call.kind != "search":
            hold.call.redactor = context.output_filter
        hold.release.set_result(release)
        await hold.call.ended.wait()
        call = evolve(hold.asked, arguments=self.arguments)
        result = hold.raw_result = await asyncio.to_thread(hold.call.result, call)
        if not befores:
            return result
        afters, name = await self._states(list(befores)), context.workspace.display
        steps = {name(path): (befores[path], afters[path]) for path in afters}
        change_set = ChangeSet({path: step for path, step in steps.items() if step[0] != step[1]})
        return evolve(
            result, facts=evolve(result.facts, changes=await self.tracker.changes(change_set))
        )

    def _release(self, effects: Effects) -> Release:
        call = self.hold.call
        if self.arguments == self.hold.asked.arguments:
            return Release(True)
        if not (call.has_hook and effects.runs):
            raise ToolError(
                "Not run: a hook changed this call, and the change cannot be passed on.",
                "a hook changed it, which this agent cannot take",
            )
        return Release(True, _EDITED.format(effects.runs), {**call.input, "command": effects.runs})

    async def _states(self, paths: Sequence[Path]) -> dict[Path, FileState | None]:
        states = {}
        for path in paths:
            with contextlib.suppress(OSError):  # the turn's watch reports what is left out here
                states[path] = await self.tracker.state_of(path)
        return states


class CallHolder:
    """Runs held calls. Those that may write take turns, in the order that they asked."""

    def __init__(
        self,
        profile: Profile,
        conversation: Conversation,
        runner: CallRunner,
        write_lock: WorkspaceWriteLock,
        tracker: SnapshotTracker,
    ) -> None:
        self._profile = profile
        self._conversation = conversation
        self._runner = runner
        self._write_lock = write_lock
        self._tracker = tracker
        self._one_writer = asyncio.Lock()
        self._writer: Hold | None = None

    async def run(self, hold: Hold) -> Result:
        """Rule on a call, and return its result once it has ended or has been refused.

        Cancel this only before the call is released. The caller answers for one that never is.
        """

        def parse(arguments: Json) -> _HeldTool:
            return _HeldTool(hold, arguments, self._tracker)

        asked, tool = hold.asked, parse(hold.asked.arguments)
        proposal = Proposal(asked, ToolSpec(asked.name, "", {}, parse), tool)
        run = self._runner.new_relayed_run(self._conversation, proposal)
        try:
            is_reader = tool.effects(self._conversation.workspace).spares_files
            async with contextlib.nullcontext() if is_reader else self._turn_to_write(hold):
                result = await run.run()
        except Exception as error:  # noqa: BLE001 (a fault fails its row alone)
            result = failure_of(asked, error)
        hold.ends_turn = run.context.ends_turn
        result = run.finalize(result)
        if (raw := hold.raw_result) is None:
            return result
        # Its model has had the whole text, so the row must not say that any was kept from it.
        return evolve(result, text=raw.text, output=raw.output, error=raw.error)

    @contextlib.asynccontextmanager
    async def _turn_to_write(self, hold: Hold) -> AsyncIterator[None]:
        state = self._conversation.state
        impatience = asyncio.create_task(self._outwait()) if self._profile.leaves_commands else None
        try:
            await self._one_writer.acquire()
        finally:
            if impatience:
                impatience.cancel()
        own_cwd, self._writer = state.cwd, hold
        try:
            async with self._write_lock.for_call(hold.call.id):
                state.cwd = hold.call.cwd  # where the policy takes a command's paths to start
                yield
        finally:
            state.cwd, self._writer = own_cwd, None
            self._one_writer.release()

    async def _outwait(self) -> None:
        """Stop waiting for a call that the agent has left running, or will never report."""
        while True:
            if (writer := self._writer) is None or not writer.release.done() or writer.call.ending:
                await asyncio.sleep(REPORT_SECONDS / 10)
                continue
            await asyncio.sleep(REPORT_SECONDS)
            if writer.call.is_reported:
                await asyncio.sleep(YIELD_SECONDS - REPORT_SECONDS)
            writer.call.end(Ending.LEFT_RUNNING if writer.call.is_reported else Ending.LOST)


class RelayApprover:
    """Shows a held call's diff, and offers only the answers that its agent can take."""

    def __init__(self, approver: Approver, agent: str, workspace: Workspace) -> None:
        self.holds: Mapping[str, Hold] = {}  # by the id of the row
        self._approver = approver
        self._agent = agent
        self._workspace = workspace

    async def confirm(self, request: Request) -> Answer:
        if hold := self.holds.get(request.call.id):
            call, has_hook = hold.call, hold.call.has_hook
            decision = request.decision
            if request.call.name == AGENT_CALL and request.effects.server is not None:
                decision = evolve(decision, proposals=())  # a rule would cover every such tool
            request = evolve(
                request,
                decision=decision,
                changes=await asyncio.to_thread(self._changes, call, request),
                editable=request.editable if has_hook else None,
                takes_reason=has_hook,
                run_by=self._agent,
            )
        return await self._approver.confirm(request)

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        return await self._approver.choose(question, choices)

    def _changes(self, call: AgentCall, request: Request) -> tuple[FileChange, ...]:
        """Work out a file's change from the disk. A patch is left for its formatter to show."""
        name, arguments = request.call.name, request.call.arguments
        if name not in ("edit", "write") or not request.effects.writes:
            return ()
        if len(call.diffs) > 1:
            edits = [
                [fields.text(d, key) for key in ("path", "oldText", "newText")] for d in call.diffs
            ]
        else:
            new = fields.text(arguments, "content" if name == "write" else "new_string")
            edits = [[str(request.effects.writes[0]), fields.text(arguments, "old_string"), new]]
        count = -1 if arguments.get("replace_all") else 1
        return tuple(self._change(path, old, new, count) for path, old, new in edits)

    def _change(self, name: str, old: str, new: str, count: int) -> FileChange:
        path = self._workspace.resolve(name)
        text = read_or_empty(path, MAX_WHOLE_BYTES).decode(errors="replace")
        if not old or old in text:
            hunks = diffs.hunks(text, text.replace(old, new, count) if old else new)
        else:  # the agent matches more loosely, so where the change falls is not known
            unplaced = diffs.hunks(f"{old}\n", f"{new}\n")
            hunks = tuple(evolve(hunk, old_start=None, new_start=None) for hunk in unplaced)
        kind = ChangeKind.MODIFIED if path.exists() else ChangeKind.CREATED
        return FileChange(self._workspace.display(path), hunks, kind)
