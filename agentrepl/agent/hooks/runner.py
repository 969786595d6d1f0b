"""Runs the user's hooks at their moments, and tells the user and the model what they said."""

import asyncio
import contextlib
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import evolve

from agentrepl.agent.change_capture import ChangeCapture
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks import messages
from agentrepl.agent.hooks.messages import HookReply
from agentrepl.agent.hooks.process import run_command
from agentrepl.agent.live_policy import LivePolicy
from agentrepl.agent.proposal import Proposal
from agentrepl.core.calls import Call, FileChange, HookRun, Result, Status
from agentrepl.core.config.settings import HookSettings, Moment
from agentrepl.core.decision import Decision
from agentrepl.core.effects import Effects
from agentrepl.core.events import HookRunning, Level, ModelTold, Noticed
from agentrepl.core.fs import encodings
from agentrepl.core.json_data import Json
from agentrepl.core.undo_plans import BlobMissing
from agentrepl.undo.objects import BlobStore

SILENT_SECONDS = 2.0  # the end of a turn has no row, so a slow hook gets a line
_MAX_STOP_OBJECTIONS = 3
_MAX_DIFF_CHARS = 10_000
_MAX_NAMED = 30
_LINE_CHARS = 200


class HookRunner:
    """Runs the user's hooks, each in its own folder if it has one and else in the workspace."""

    def __init__(
        self,
        hooks: Mapping[str, HookSettings],
        folders: Mapping[str, Path],
        conversation_id: str,
        policy: LivePolicy,
        objects: BlobStore,
    ) -> None:
        self._hooks = hooks
        self._folders = folders
        self._conversation_id = conversation_id
        self._policy = policy
        self._objects = objects

    def for_call(self, conversation: Conversation, call: Call) -> "CallHooks":
        return CallHooks(conversation, call, self, self._objects)

    async def run_stop_hooks(self, conversation: Conversation, answer: str, times: int) -> bool:
        """Run the hooks for the end of a turn, and say whether the model must go on.

        They have sent it back so many `times` already.
        """
        about = {"stop_hook_active": times > 0, "last_assistant_message": answer}
        loop, objections = asyncio.get_running_loop(), []
        for name, hook in self.select("end").items():
            waiting = Noticed(f"Waiting for hook {name}.")
            timer = loop.call_later(SILENT_SECONDS, conversation.emit, waiting)
            try:
                reply = await self.run(conversation, name, hook, about)
            finally:
                timer.cancel()
            if reply.run.output or reply.objects or reply.run.is_failure:
                conversation.emit(_notice(reply.run))
            if reply.objects:
                objections.append(_for_model(reply.run))
        if objections and times >= _MAX_STOP_OBJECTIONS:
            text = f"Hooks have sent the model back {times} times, so the turn ends here."
            conversation.emit(Noticed(text, Level.WARNING))
            return False
        if objections:
            conversation.emit(ModelTold("\n".join([*objections, "[Deal with this, then finish.]"])))
        return bool(objections)

    def select(self, when: Moment, tool: str = "") -> dict[str, HookSettings]:
        """Return the hooks that run at this moment for this tool, by name."""
        return messages.select_hooks(self._hooks, when, tool)

    async def run(
        self, conversation: Conversation, name: str, hook: HookSettings, about: Json
    ) -> HookReply:
        """Run one hook, with these fields in its input beside the common ones."""
        cwd, mode = conversation.state.cwd, self._policy.current.mode.value
        common = messages.common_fields(hook.when, self._conversation_id, cwd, mode)
        folder = self._folders.get(name, conversation.workspace.root)
        ended = await run_command(hook, {**common, **about}, folder)
        return messages.parse_reply(name, hook.when, ended)


class CallHooks:
    """Runs the hooks of one call, and collects what they said for its result."""

    def __init__(
        self, conversation: Conversation, call: Call, runner: HookRunner, objects: BlobStore
    ) -> None:
        self.question = ""  # why a hook wants the user asked
        self._conversation = conversation
        self._runner = runner
        self._objects = objects
        self._root = conversation.workspace.root
        self._call_id = call.id
        self._before = runner.select("before", call.name)
        self._after = runner.select("after", call.name)
        self._vetted: Call | None = None
        self._runs: list[HookRun] = []
        self._notes: list[str] = []

    def must_vet(self, proposal: Proposal) -> bool:
        """Say whether there are `before` hooks that have not seen the call as it now is."""
        return bool(self._before) and _as_it_runs(proposal) != self._vetted

    async def run_before_hooks(self, proposal: Proposal, effects: Effects) -> Result | None:
        """Run the `before` hooks, and return the call's result if one blocks it.

        A hook that gives no answer blocks it.
        """
        self._vetted, self.question = _as_it_runs(proposal), ""
        about = messages.call_fields(self._vetted, effects)
        for name, hook in self._before.items():
            reply = await self._run(name, hook, about)
            if reply.objects or reply.is_missing:
                return _blocked(reply.run)
            if reply.asks:
                self.question = f"hook {name}: {_one_line(reply.run.output) or 'asks you'}"
        return None

    async def run_after_hooks(
        self,
        proposal: Proposal,
        result: Result,
        capture: ChangeCapture,
        decision: Decision,
        effects: Effects,
    ) -> None:
        """Run the user's `after` hooks, counting their edits as this call's changes.

        `capture` must have finished. It has finished again when this returns.
        """
        if not self._after or result.status is not Status.SUCCEEDED:
            return
        result = capture.completed(result)

        async def run_all() -> None:
            about = messages.call_fields(_as_it_runs(proposal), effects)
            about = {**about, **messages.result_fields(result, self._root)}
            for name, hook in self._after.items():
                reply = await self._run(name, hook, about)
                if reply.run.output or reply.objects or reply.run.is_failure:
                    self._notes.append(_for_model(reply.run))

        # Such a call has no turn among the writers, so changes could not be put down to it.
        if effects.spares_files or decision.is_read_only:
            await run_all()
        elif changes := await capture.follow(run_all, result.facts):
            self._notes.append(await self._describe_changes(changes))

    def add_reports(self, result: Result) -> Result:
        """Add the hooks' runs to a result's facts, and their notes to its text."""
        if not self._runs:
            return result
        result = evolve(result, facts=evolve(result.facts, hooks=tuple(self._runs)))
        if not self._notes:
            return result
        return evolve(result, text="\n".join([result.text, *self._notes]), output=result.shown)

    async def _run(self, name: str, hook: HookSettings, about: Json) -> HookReply:
        emit = self._conversation.emit
        emit(HookRunning(self._call_id, name))
        self._runs.append(HookRun(name, hook.when, "was interrupted"))
        reply = await self._runner.run(self._conversation, name, hook, about)
        self._runs[-1] = reply.run
        emit(HookRunning(self._call_id, ""))
        if reply.run.is_failure:
            emit(_notice(reply.run))
        return reply

    async def _describe_changes(self, changes: Sequence[FileChange]) -> str:
        """Word what the hooks changed, for the model.

        A file that it knew, and whose change it is shown, need not be read again.
        """
        seen, objects = self._conversation.state.seen, self._objects
        lines, room = ["[The user's hooks then changed these files.]"], _MAX_DIFF_CHARS
        for change in changes[:_MAX_NAMED]:
            path = self._root / change.path
            diff = "\n".join(
                line for hunk in change.hunks for line in (f"@@ {hunk.new_start} @@", *hunk.lines)
            )
            digests = await asyncio.to_thread(_digests, change, objects) if path in seen else None
            if digests and digests[0] == seen.get(path) and 0 < len(diff) <= room:
                seen[path], room = digests[1], room - len(diff)
                lines.append(f"{change.path}:\n{diff}")
            else:
                lines.append(f"{change.path} ({change.kind}): read it before you change it.")
        if len(changes) > _MAX_NAMED:
            lines.append(f"And {len(changes) - _MAX_NAMED} more.")
        return "\n".join(lines)


def _as_it_runs(proposal: Proposal) -> Call:
    """Return the call with the arguments that would write the user's version of its file."""
    call, draft = proposal.call, proposal.draft
    if call.name == "bash_input":  # a guard on commands looks for one under this name
        return evolve(call, arguments={**call.arguments, "command": call.arguments.get("text")})
    if draft is None or not proposal.revision:
        return call
    whole = {"old_string": draft.original.text, "new_string": draft.text}
    forms: Mapping[str, Json] = {"edit": whole, "multi_edit": {"edits": [whole]}}
    given = forms.get(call.name, {"content": draft.text})
    return evolve(call, arguments={"file_path": str(draft.original.path), **given})


def _blocked(run: HookRun) -> Result:
    reason = run.outcome if run.is_failure else _one_line(run.output) or "no reason given"
    advice = "Heed it, and do not reach the same end another way."
    text = f"Not run. {_for_model(run)}\n{'Tell the user.' if run.is_failure else advice}"
    return Result(Status.BLOCKED, text, error=f"hook {run.name}: {reason}")


def _for_model(run: HookRun) -> str:
    return f"[The user's hook {run.name} {run.outcome}.]\n{run.output}".rstrip()


def _notice(run: HookRun) -> Noticed:
    text = f"Hook {run.name} {run.outcome}" + f": {_one_line(run.output)}" * bool(run.output)
    detail = "" if run.output in text else textwrap.indent(run.output, "    ")
    return Noticed(text, Level.WARNING if run.is_failure else Level.INFO, detail=detail)


def _one_line(text: str) -> str:
    return " ".join(text.split())[:_LINE_CHARS]


def _digests(change: FileChange, objects: BlobStore) -> list[bytes] | None:
    with contextlib.suppress(BlobMissing):
        if change.before and change.after:
            sides = (change.before, change.after)
            return [encodings.digest(objects.get(state.blob)) for state in sides]
    return None
