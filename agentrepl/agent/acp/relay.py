"""Follows an agent's calls from its first word of each to the row's result, held or not."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from attrs import Factory, define, evolve

from agentrepl.agent.acp.calls import AgentCall, Ending, Release
from agentrepl.agent.acp.holder import CallHolder, Hold
from agentrepl.agent.acp.log_masker import LogMasker
from agentrepl.agent.acp.profiles import Profile
from agentrepl.agent.acp.rows import RowWriter
from agentrepl.agent.acp.turn_watch import TurnWatch
from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.agent.calls import results
from agentrepl.agent.conversation import Conversation
from agentrepl.core.calls import Call, Permit, Result, Status
from agentrepl.core.effects import FileImpact
from agentrepl.core.events import (
    CallAmended,
    CallFinished,
    CallPrinted,
    CallRevised,
    CallStarted,
    Noticed,
)
from agentrepl.core.json_data import Json
from agentrepl.core.runtime.tasks import TaskSet
from agentrepl.model.response import UniqueIds
from agentrepl.store.importers import fields

_ARGUMENTS_SECONDS = 2.0
_READING_KINDS = ("read", "search", "think", "fetch")
_ASKING_KINDS = ("execute", "edit", "read", "fetch")
_CANCELLED: Json = {"outcome": {"outcome": "cancelled"}}
_NO_TURN = Release(False, "Not run: the user's turn is over. Wait for their next message.")
_ONLY_ALWAYS = Result(
    Status.BLOCKED,
    "Not run: the agent offered no way to allow this call once.",
    error="it can only be allowed for always",
)


@define(eq=False)
class _Row:
    call: AgentCall
    shown: Call | None = None  # as the log has it
    is_started: bool = False
    hold: Hold | None = None
    task: "asyncio.Task[None] | None" = None  # which gives the row its result
    result: Result | None = None
    has_arguments: asyncio.Event = Factory(asyncio.Event)
    ended: asyncio.Event = Factory(asyncio.Event)


class Relay:
    """Turns the agent's reports and questions into rows, as the client's `Listener`.

    `on_refusal` is called when the user's answer ends the turn.
    """

    def __init__(
        self,
        profile: Profile,
        conversation: Conversation,
        policy: LivePolicy,
        ids: UniqueIds,
        holder: CallHolder,
        watch: TurnWatch,
    ) -> None:
        self._masker = LogMasker()
        self.writer = RowWriter(conversation, profile, self._masker)
        self.on_refusal: Callable[[], None] = lambda: None
        self.holds: dict[str, Hold] = {}  # by the id of the row
        self.heard_at = 0.0
        self._profile = profile
        self._conversation = conversation
        self._policy = policy
        self._ids = ids
        self._holder = holder
        self._watch = watch
        self._rows: dict[str, _Row] = {}  # by the agent's id: this turn's, and those left running
        self._past_ids: set[str] = set()
        self._tasks = TaskSet()
        self._is_in_turn = self._is_stopping = False

    @property
    def has_open_calls(self) -> bool:
        return any(row.result is None for row in self._rows.values())

    @property
    def is_a_command_left(self) -> bool:
        """Say whether the agent has yet to report the end of a command that this turn began."""
        return any(
            row.call.kind == "execute" and row.call.status == "in_progress"
            for row in self._rows.values()
            if row.call.ending is not Ending.LEFT_RUNNING
        )

    async def find_secrets(self) -> None:
        """Learn what to mask in the coming turn."""
        await asyncio.to_thread(self._masker.refresh, self._policy.current)

    def begin_turn(self, *, is_restarted: bool) -> None:
        self.writer.show_aside()
        self._rows = {} if is_restarted else self._rows
        self._is_in_turn, self._is_stopping, self.heard_at = True, False, time.monotonic()
        if self._rows:  # what was left running may write in this turn too
            self._watch.suspect(FileImpact())

    def stop_asking(self) -> None:
        """Withdraw the questions, and refuse any more, as the turn is being stopped."""
        self._is_stopping = True
        for row in self._rows.values():
            if row.task and row.hold and not row.hold.release.done():
                row.task.cancel()

    async def end_turn(self, ending: Ending) -> None:
        """Give every row its result. `ending` is that of the calls which are still running."""
        self.stop_asking()
        self._is_in_turn = False
        for row in self._rows.values():
            is_running = row.call.kind == "execute" and row.call.status == "in_progress"
            is_lost = ending is Ending.LEFT_RUNNING and not is_running
            self._end(row, Ending.LOST if is_lost else ending)
        await self._tasks.wait()
        self.writer.flush()
        self._past_ids |= self._rows.keys()
        self._rows = {k: r for k, r in self._rows.items() if r.call.ending is Ending.LEFT_RUNNING}
        self.holds.clear()

    def on_update(self, update: Json) -> None:
        self.heard_at, kind = time.monotonic(), update["sessionUpdate"]
        if kind in ("tool_call", "tool_call_update"):
            self._on_report(update, is_new=kind == "tool_call")
        else:
            self.writer.on_update(update, is_in_turn=self._is_in_turn)

    async def on_permission(self, request: Json) -> Json:
        report, offered = fields.mapping(request, "toolCall"), fields.items(request, "options")
        options = {
            fields.text(each, "kind"): fields.text(each, "optionId") for each in offered[::-1]
        }
        row = self._row_to_hold(fields.text(report, "toolCallId"))
        if row and self._profile.asks_once_started:
            with suppress(TimeoutError):  # the question can overtake the arguments
                await asyncio.wait_for(row.has_arguments.wait(), _ARGUMENTS_SECONDS)
        if row is None or self._is_stopping or row.call.ending:
            return _CANCELLED
        if hold := row.hold:
            again = self._new_call(row.call.id)
            again.take_report(report, is_question=True)
            is_allowed = await hold.allows(again.effects(again.as_call()))
        else:
            row.call.take_report(report, is_question=True)
            hold = self._hold(row, can_allow="allow_once" in options)
            is_allowed = (await asyncio.shield(hold.release)).is_allowed
        chosen = options.get("allow_once" if is_allowed else "reject_once")
        if chosen is None or (self._is_stopping and not hold.ends_turn):
            return _CANCELLED
        return {"outcome": {"outcome": "selected", "optionId": chosen}}

    async def on_hook(self, event: Json) -> Release:
        if (row := self._row_to_hold(fields.text(event, "tool_use_id"))) is None:
            return _NO_TURN
        if row.hold is None:
            row.call.take_hook(event)
        return await asyncio.shield((row.hold or self._hold(row)).release)

    def _on_report(self, update: Json, *, is_new: bool) -> None:
        agent_id = fields.text(update, "toolCallId")
        row = self._rows.get(agent_id)
        if row is None and self._is_in_turn and (is_new or agent_id not in self._past_ids):
            row = self._rows[agent_id] = _Row(self._new_call(self._ids.claim(agent_id or "call")))
            row.call.take_report(update)
            self.writer.begin_call(row.call.id, row.call.likely_name)
        elif row is None or row.call.ending not in (None, Ending.LEFT_RUNNING, Ending.LOST):
            return
        elif self._is_stopping and self._is_in_turn and not _is_own_end(update):
            # What follows a cancel is the agent's account of it, and no output of the call.
            row.call.status = fields.text(update, "status") or row.call.status
            return
        else:
            row.call.take_report(update)
        call = row.call
        if call.status in ("completed", "failed"):
            self._on_end(agent_id, row)
        elif call.status == "in_progress" and not call.ending and (call.input or is_new):
            row.has_arguments.set()
            live = call.live()
            may_ask = self._profile.asks_once_started and call.kind in _ASKING_KINDS and not live
            if not (row.hold or may_ask):
                self._start_unheld(row)
            if live:
                self._conversation.emit(CallPrinted(call.id, live))

    def _on_end(self, agent_id: str, row: _Row) -> None:
        if row.call.ending is None:
            if row.task and row.hold and not row.hold.release.done():
                row.task.cancel()  # the agent has stopped waiting for the answer
            if row.hold and not row.hold.is_released and row.call.status == "completed":
                self._watch.suspect(FileImpact())  # it may have run in spite of our answer
            self._end(row, Ending.REPORTED)
        else:
            self._past_ids.add(agent_id)
            self._tasks.start(self._amend(row))

    def _new_call(self, row_id: str) -> AgentCall:
        conversation = self._conversation
        new_file = conversation.state.new_output_file
        redactor = self._masker.new_redactor()
        return AgentCall(row_id, self._profile, conversation.workspace, new_file, redactor)

    def _row_to_hold(self, agent_id: str) -> _Row | None:
        """Return the row of a call that asks, or None if no call may run now."""
        self.heard_at = time.monotonic()
        if not self._is_in_turn:
            text = f"{self._profile.name} tried a call between turns, which was refused."
            self._conversation.emit(Noticed(f"{text} Send a prompt to let it go on."))
        if self._is_stopping or not self._is_in_turn:
            return None
        row = self._rows.get(agent_id)
        if row is None or row.call.ending:
            if row:
                self._rows[row.call.id + " "] = row  # it may still be owed its result
            row = self._rows[agent_id] = _Row(self._new_call(self._ids.claim(agent_id or "call")))
        return row

    def _show(self, row: _Row) -> Call:
        """Store the call, or bring the row up to date if more has come to be known of it."""
        call = row.call.as_call()
        if row.shown is None:
            self.writer.add_call(call)
        elif call.name == row.shown.name and call != row.shown:
            self._conversation.emit(CallRevised(call.id, self._masker.masked(call.arguments)))
        row.shown = call
        return call

    def _hold(self, row: _Row, *, can_allow: bool = True) -> Hold:
        hold = row.hold = self.holds[row.call.id] = Hold(row.call, self._show(row))

        async def run() -> None:
            self._finish(row, await self._holder.run(hold) if can_allow else _ONLY_ALWAYS)

        def conclude(_: object) -> None:
            if row.result is None and row.call.status == "completed":
                self._tasks.start(self._finish_unheld(row))
            elif row.result is None:
                self._finish(row, results.NOT_STARTED)
            if not hold.release.done():
                hold.release.set_result(Release(False, (row.result or results.NOT_STARTED).text))
            if hold.ends_turn:
                self.on_refusal()

        row.task = self._tasks.start(run())
        row.task.add_done_callback(conclude)  # a task that is cancelled at once runs no `finally`
        return hold

    def _start_unheld(self, row: _Row) -> None:
        if not row.is_started:
            row.is_started = True
            if row.call.kind not in _READING_KINDS:
                self._watch.announce()
            self._conversation.emit(CallStarted(self._show(row).id))

    def _end(self, row: _Row, ending: Ending) -> None:
        row.call.end(ending)
        if row.task is None:
            self._show(row)
            row.task = self._tasks.start(self._finish_unheld(row))

    async def _finish_unheld(self, row: _Row) -> None:
        """Finish a call that never asked, with a mark if our policy would have wanted a say."""
        call, shown, policy = row.call, row.shown or self._show(row), self._policy.current
        effects = call.effects(shown)
        decision, result = await asyncio.to_thread(
            lambda: (policy.judge(effects, tool=shown.name, cwd=call.cwd), call.result(shown))
        )
        has_run = row.is_started or call.status == "completed" or result.facts.exit_code is not None
        if has_run and not (effects.spares_files or decision.is_read_only):
            is_known = effects.runs is not None
            self._watch.suspect(
                decision.impact if is_known else FileImpact(overwrites=effects.writes)
            )
        # An agent has many tools of its own that we cannot read, and most of them are harmless.
        is_opaque = effects.server == self._profile.name and call.kind in ("", "other")
        is_notable = not (decision.is_read_only and decision.verdict.runs_unasked)
        # An agent checks an edit before it asks. The turn's watch finds one that did write.
        is_void = call.kind == "edit" and result.status is Status.FAILED
        if has_run and is_notable and not (is_opaque or is_void):
            why = f"{self._profile.name} ran it without asking agentrepl"
            self._conversation.emit(CallStarted(call.id, Permit(why, is_unheld=True)))
        self._finish(row, result)

    def _finish(self, row: _Row, result: Result) -> None:
        hold = row.hold
        if hold and hold.is_released:
            effects, is_whole = (
                hold.allowed,
                row.call.ending in (Ending.REPORTED, Ending.INTERRUPTED),
            )
            if effects.server is not None or effects.is_background or not is_whole:
                self._watch.suspect(FileImpact())
            if effects.is_background or row.call.ending is Ending.LEFT_RUNNING:
                uncovered = "; ".join(filter(None, (result.facts.uncovered, "its later changes")))
                result = evolve(result, facts=evolve(result.facts, uncovered=uncovered))
        row.result = result
        row.ended.set()
        self._conversation.emit(CallFinished(row.call.id, result))

    async def _amend(self, row: _Row) -> None:
        """Give a call whose row was closed early the end that the agent has now reported."""
        await row.ended.wait()
        first, row.call.ending = row.result, Ending.REPORTED
        if first and row.shown:
            last = await asyncio.to_thread(row.call.result, row.shown)
            facts = evolve(last.facts, changes=first.facts.changes, uncovered=first.facts.uncovered)
            self._conversation.emit(CallAmended(row.call.id, evolve(last, facts=facts)))


def _is_own_end(update: Json) -> bool:
    """Say whether an update has a command's exit code, which one that was cancelled lacks."""
    return fields.number(update, "_meta", "terminal_exit", "exit_code") is not None
