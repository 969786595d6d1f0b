"""Runs the user's hooks at their moments, and tells the user and the model what they said."""

import asyncio
import contextlib
import textwrap
from collections.abc import Mapping, Sequence

from attrs import evolve

from agentrepl.agent.change_capture import ChangeCapture
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks import messages
from agentrepl.agent.hooks.messages import Reply
from agentrepl.agent.hooks.process import run_command
from agentrepl.agent.proposal import Proposal
from agentrepl.core.calls import Call, FileChange, HookRun, Result, Status
from agentrepl.core.config.settings import HookSettings
from agentrepl.core.decision import Decision
from agentrepl.core.effects import Effects
from agentrepl.core.events import HookRunning, Level, ModelTold, Noticed
from agentrepl.core.fs import encodings
from agentrepl.core.json_data import Json
from agentrepl.core.undo_plans import Gone
from agentrepl.undo.objects import Objects

SILENT_SECONDS = 2.0  # the end of a turn has no row, so a slow hook gets a line
_MAX_SENDINGS_BACK = 3
_MAX_DIFF_CHARS = 10_000
_MAX_NAMED = 30
_LINE_CHARS = 200


class CallHooks:
    """Those of one call."""

    def __init__(self, conversation: Conversation, call: Call) -> None:
        self.question = ""  # why a hook wants the user asked
        self._conversation = conversation
        self._root = conversation.setup.workspace.root
        self._call_id = call.id
        self._before = messages.chosen(conversation.setup.spec.hooks, "before", call.name)
        self._after = messages.chosen(conversation.setup.spec.hooks, "after", call.name)
        self._vetted: Call | None = None
        self._runs: list[HookRun] = []
        self._notes: list[str] = []

    def must_see(self, proposal: Proposal) -> bool:
        return bool(self._before) and _as_it_runs(proposal) != self._vetted

    async def before(self, proposal: Proposal, effects: Effects) -> Result | None:
        """The call's result, if a hook blocks it. One that gives no answer does."""
        self._vetted, self.question = _as_it_runs(proposal), ""
        about = messages.about_call(self._vetted, effects)
        for name, hook in self._before.items():
            reply = await self._run(name, hook, about)
            if reply.objects or reply.is_missing:
                return _blocked(reply.run)
            if reply.asks:
                self.question = f"hook {name}: {_one_line(reply.run.output) or 'asks you'}"
        return None

    async def after(
        self,
        proposal: Proposal,
        result: Result,
        watch: ChangeCapture,
        decision: Decision,
        effects: Effects,
    ) -> None:
        """Once `watch` is ready, which it is again afterwards."""
        if not self._after or result.status is not Status.SUCCEEDED:
            return
        result = watch.completed(result)

        async def run_all() -> None:
            about = messages.about_call(_as_it_runs(proposal), effects)
            about = {**about, **messages.about_result(result, self._root)}
            for name, hook in self._after.items():
                reply = await self._run(name, hook, about)
                if reply.run.output or reply.objects or reply.run.is_failure:
                    self._notes.append(_for_model(reply.run))

        # Such a call has no turn among the writers, so changes could not be put down to it.
        if effects.spares_files or decision.is_read_only:
            await run_all()
        elif changes := await watch.follow(run_all, result.facts):
            self._notes.append(await self._news_of(changes))

    def noted(self, result: Result) -> Result:
        if not self._runs:
            return result
        result = evolve(result, facts=evolve(result.facts, hooks=tuple(self._runs)))
        if not self._notes:
            return result
        return evolve(result, text="\n".join([result.text, *self._notes]), output=result.shown)

    async def _run(self, name: str, hook: HookSettings, about: Json) -> Reply:
        emit = self._conversation.emit
        emit(HookRunning(self._call_id, name))
        self._runs.append(HookRun(name, hook.when, "was interrupted"))
        reply = await _run(self._conversation, name, hook, about)
        self._runs[-1] = reply.run
        emit(HookRunning(self._call_id, ""))
        if reply.run.is_failure:
            emit(_notice(reply.run))
        return reply

    async def _news_of(self, changes: Sequence[FileChange]) -> str:
        """A file that the model knew, and whose change it is shown, need not be read again."""
        seen, objects = self._conversation.state.seen, self._conversation.setup.tracker.objects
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


async def run_stop_hooks(conversation: Conversation, answer: str, times: int) -> bool:
    """At the end of a turn, which has been sent back so many `times`: whether it must go on."""
    about = {"stop_hook_active": times > 0, "last_assistant_message": answer}
    objections = []
    for name, hook in messages.chosen(conversation.setup.spec.hooks, "end").items():
        waiting = Noticed(f"Waiting for hook {name}.")
        timer = asyncio.get_running_loop().call_later(SILENT_SECONDS, conversation.emit, waiting)
        try:
            reply = await _run(conversation, name, hook, about)
        finally:
            timer.cancel()
        if reply.run.output or reply.objects or reply.run.is_failure:
            conversation.emit(_notice(reply.run))
        if reply.objects:
            objections.append(_for_model(reply.run))
    if objections and times >= _MAX_SENDINGS_BACK:
        text = f"Hooks have sent the model back {times} times, so the turn ends here."
        conversation.emit(Noticed(text, Level.WARNING))
        return False
    if objections:
        conversation.emit(ModelTold("\n".join([*objections, "[Deal with this, then finish.]"])))
    return bool(objections)


async def _run(conversation: Conversation, name: str, hook: HookSettings, about: Json) -> Reply:
    setup, cwd = conversation.setup, conversation.state.cwd
    heading = messages.heading(hook.when, setup.conversation_id, cwd, setup.policy.mode.value)
    folder = setup.spec.hook_folders.get(name, setup.workspace.root)
    ended = await run_command(hook, {**heading, **about}, folder)
    return messages.understand(name, hook.when, ended)


def _as_it_runs(proposal: Proposal) -> Call:
    """The user's version of a file, in the arguments that the tool would need to write it."""
    call, draft = proposal.call, proposal.draft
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


def _digests(change: FileChange, objects: Objects) -> list[bytes] | None:
    with contextlib.suppress(Gone):
        if change.before and change.after:
            sides = (change.before, change.after)
            return [encodings.digest(objects.get(state.blob)) for state in sides]
    return None
