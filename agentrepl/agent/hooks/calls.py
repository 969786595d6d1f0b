"""Runs the hooks before and after one call, and adds what they said to its result."""

import asyncio
import contextlib
import json
from collections.abc import Mapping, Sequence

from attrs import evolve

from agentrepl.agent.approval.proposal import Proposal
from agentrepl.agent.changes.capture import ChangeCapture
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks import messages
from agentrepl.agent.hooks.messages import HookReply
from agentrepl.agent.hooks.runner import HookRunner, for_model, notice, one_line
from agentrepl.core.calls import Call, FileChange, HookRun, Result, Status
from agentrepl.core.config.settings import HookSettings
from agentrepl.core.decision import Decision
from agentrepl.core.effects import Effects
from agentrepl.core.events import CallRevised, HookRunning
from agentrepl.core.fs import encodings
from agentrepl.core.json_data import Json
from agentrepl.core.text import clip
from agentrepl.core.undo_plans import BlobMissing
from agentrepl.undo.objects import BlobStore

_MAX_DIFF_CHARS = 10_000
_MAX_NAMED = 30


class CallHooks:
    """Runs the hooks of one call, and collects what they said for its result.

    A call that `is_relayed` is another agent's, whose model gets the output without us.
    """

    def __init__(
        self,
        conversation: Conversation,
        call: Call,
        runner: HookRunner,
        objects: BlobStore,
        *,
        is_relayed: bool,
    ) -> None:
        self.question = ""  # why a hook wants the user asked
        self.ends_turn = False
        self._conversation = conversation
        self._runner = runner
        self._objects = objects
        self._is_relayed = is_relayed
        self._root = conversation.workspace.root
        self._call_id = call.id
        self._before = runner.select("before", call.name)
        self._after = runner.select("after", call.name)
        self._vetted: Call | None = None
        self._authors: set[str] = set()  # the hooks that have changed the call
        self._changed_to: Call | None = None
        self._last_change = "", ""  # the hook that made `_changed_to`, and its question if any
        self._runs: list[HookRun] = []
        self._notes: list[str] = []
        self._new_output: str | None = None

    def must_vet(self, proposal: Proposal) -> bool:
        """Say whether there are `before` hooks that have not seen the call as it now is."""
        return bool(self._before) and _as_it_runs(proposal) != self._vetted

    async def run_before_hooks(self, proposal: Proposal, effects: Effects) -> Proposal | Result:
        """Run the `before` hooks. Return the call as they leave it, or its result if one blocks it.

        A hook that gives no answer blocks it. One that changes it ends the round, since the new
        call must be judged, and be seen by all the other hooks. Raises `ToolError`.
        """
        self._vetted = call = _as_it_runs(proposal)
        author, self.question = self._last_change if call == self._changed_to else ("", "")
        about = messages.call_fields(call, effects)
        for name, hook in self._before.items():
            if name == author or not await self._is_for(name, call, effects):
                continue
            reply = await self._run(name, hook, about)
            if reply.objects or reply.is_missing:
                return _blocked(reply.run)
            if reply.context and (note := for_model(reply.run, reply.context)) not in self._notes:
                self._notes.append(note)
            asking = f"hook {name}: {one_line(reply.run.output) or 'asks you'}" * reply.asks
            self.question = asking or self.question
            if new := await self._changed(name, proposal, about["tool_input"], reply.new_input):
                self._changed_to, self._last_change = _as_it_runs(new), (name, asking)
                return new
        return proposal

    async def _changed(
        self, name: str, proposal: Proposal, told: Json, wanted: Json | None
    ) -> Proposal | None:
        """Return the call with a hook's `updatedInput`, or None if that changes nothing."""
        changes = {key: value for key, value in (wanted or {}).items() if told.get(key) != value}
        if proposal.call.name == "bash_input" and "command" in changes:
            changes["text"] = changes.pop("command")
        if proposal.call.name == "task" and "subagent_type" in changes:
            changes["agent"] = changes.pop("subagent_type")
        if not changes or name in self._authors:  # once each, or two could undo each other for ever
            return None
        if proposal.revision or proposal.draft:
            run = HookRun(name, "before", "gave updatedInput, but your version stands", "", True)
            self._conversation.emit(notice(run))
            return None
        call = evolve(proposal.call, arguments={**proposal.call.arguments, **changes})
        self._authors.add(name)
        self._runs[-1] = evolve(self._runs[-1], outcome="changed the call")
        shown = clip(json.dumps(changes, ensure_ascii=False), _MAX_DIFF_CHARS)
        self._notes.append(for_model(self._runs[-1], f"This result is for: {shown}"))
        new = Proposal(call, proposal.spec, proposal.spec.parse(call.arguments))
        new = await new.with_secrets_restored(new.tool.effects(self._conversation.workspace), {})
        self._conversation.emit(CallRevised(call.id, call.arguments))
        return new

    async def _is_for(self, name: str, call: Call, effects: Effects) -> bool:
        return await self._runner.is_for(name, call, effects, self._conversation.state.cwd)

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
        call = _as_it_runs(proposal)
        hooks = {n: hook for n, hook in self._after.items() if await self._is_for(n, call, effects)}
        if not hooks:
            return
        result = capture.completed(result)

        async def run_all() -> None:
            about = messages.call_fields(call, effects)
            about = {**about, **messages.result_fields(result, self._root)}
            for name, hook in hooks.items():
                reply = await self._run(name, hook, about)
                if reply.new_output is not None:
                    self._replace_output(clip(reply.new_output, len(result.text) + _MAX_DIFF_CHARS))
                if reply.context or reply.objects or reply.run.is_failure:
                    self._notes.append(for_model(reply.run, reply.context or None))

        # Such a call has no turn among the writers, so changes could not be put down to it.
        if effects.spares_files or decision.is_read_only:
            await run_all()
        elif changes := await capture.follow(run_all, result.facts):
            self._notes.append(await self._describe_changes(changes))

    def _replace_output(self, text: str) -> None:
        """Take the last hook's `updatedToolOutput`, or warn that it comes too late."""
        if self._is_relayed:
            outcome = "could not replace the output, which this agent's model already has"
            self._runs[-1] = evolve(self._runs[-1], outcome=outcome, is_failure=True)
            self._conversation.emit(notice(self._runs[-1]))
        else:
            self._new_output = text
            self._runs[-1] = evolve(self._runs[-1], outcome="replaced the model's output")

    def add_reports(self, result: Result) -> Result:
        """Add the hooks' runs to a result's facts, and their notes to its text."""
        if not self._runs:
            return result
        result = evolve(result, facts=evolve(result.facts, hooks=tuple(self._runs)))
        if not self._notes and self._new_output is None:
            return result
        result = evolve(result, output=result.shown)
        if self._new_output is not None:
            result = evolve(result, text=self._new_output, media=(), refers_to="")
        return evolve(result, text="\n".join([result.text, *self._notes]))

    async def _run(self, name: str, hook: HookSettings, about: Json) -> HookReply:
        emit = self._conversation.emit
        emit(HookRunning(self._call_id, name))
        self._runs.append(HookRun(name, hook.when, "was interrupted"))
        reply = await self._runner.run(self._conversation, name, hook, about)
        self._runs[-1] = reply.run
        emit(HookRunning(self._call_id, ""))
        if reply.run.is_failure:
            emit(notice(reply.run))
        if reply.ends_turn:
            self.ends_turn = True
            emit(notice(evolve(reply.run, outcome="ended the turn")))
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
    reason = run.outcome if run.is_failure else one_line(run.output) or "no reason given"
    advice = "Heed it, and do not reach the same end another way."
    text = f"Not run. {for_model(run)}\n{'Tell the user.' if run.is_failure else advice}"
    return Result(Status.BLOCKED, text, error=f"hook {run.name}: {reason}")


def _digests(change: FileChange, objects: BlobStore) -> list[bytes] | None:
    with contextlib.suppress(BlobMissing):
        if change.before and change.after:
            sides = (change.before, change.after)
            return [encodings.digest(objects.get(state.blob)) for state in sides]
    return None
