"""This module folds events into items, pairing calls with their results by id."""

from bisect import insort
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from attrs import evolve

from agentrepl.core import events
from agentrepl.core.blocks import (
    CallBlock,
    ContentBlock,
    ServerResultBlock,
    ServerToolUseBlock,
    TextBlock,
    ThinkingBlock,
    cited_sources,
)
from agentrepl.core.calls import TODO_TOOLS, Call, Result, Status
from agentrepl.core.events import Event, Level, Outcome
from agentrepl.core.frozen import quick_evolve
from agentrepl.core.humanize import some_of
from agentrepl.core.usage import UsageTotals
from agentrepl.view.transcript import citations
from agentrepl.view.transcript.items import (
    AnswerText,
    Entry,
    Item,
    Notice,
    Prompt,
    Prose,
    Row,
    Stack,
    Thought,
    TurnSummary,
    order,
    partial_arguments,
)
from agentrepl.view.transcript.net_changes import net_changes
from agentrepl.view.transcript.stacks import Stacker

if TYPE_CHECKING:
    from agentrepl.view.transcript.standing import Standing

_Item = TypeVar("_Item", bound=Item)


def with_nested_changes(task: Row) -> Call:
    """Return a task's call with the changes of its subagent's calls summed up.

    They stay the nested calls' own, which is where undo and the review look for them.
    """
    calls = [row.call for row in task.children if isinstance(row, Row) and row.call.facts.changes]
    changes = net_changes(change for call in calls for change in call.facts.changes)
    is_undone = bool(calls) and all(call.is_undone for call in calls)
    return evolve(task.call, nested_changes=tuple(changes), is_undone=is_undone)


class Transcript:
    """Holds a conversation's items, and indexes of them, as `apply` is given each event."""

    def __init__(self, folds_to_line: Callable[[str], bool], stack_over: int = 3) -> None:
        self.items: list[Item] = []
        self.rows: dict[str, Row] = {}
        self.numbered: list[Row] = []  # the same rows, of which the first has the number 1
        self.open_rows: dict[str, Row] = {}
        self.workspace = ""
        self.title = ""
        self.usage = UsageTotals()
        self.version = 0
        self.amended: list[Row] = []  # a row for each change after it had settled
        self.tool_names: set[str] = set()
        # Landmarks, in reading order, so that finding the next one needs no scan.
        self.prompts: list[Item] = []
        self.failures: list[Item] = []
        self.changers: list[Item] = []
        self._stacker = Stacker(stack_over, folds_to_line)
        self._prompts: dict[int, Prompt] = {}
        self._todo_lists: dict[Row | None, Row] = {}  # the newest, for each agent by its task
        self._finders: dict[str, Row] = {}  # for each page, the last search that found it
        self._streams: dict[str, dict[int, Item]] = {}
        self._blank_starts: dict[tuple[str, int], str] = {}  # of blocks that have no item yet

    @cached_property
    def standing(self) -> "Standing":
        from agentrepl.view.transcript.standing import Standing  # an empty screen needs none

        return Standing()

    @property
    def amendments(self) -> int:
        return len(self.amended)

    @property
    def todo_list(self) -> Row | None:
        """Return the call that set the main agent's present todo list."""
        return self._todo_lists.get(None)

    @property
    def is_a_call_running(self) -> bool:
        return any(row.call.status is Status.RUNNING for row in self.open_rows.values())

    def apply(self, event: Event) -> None:
        self.version += 1
        match event:
            case events.CallStarted() | events.CallFinished():  # the commonest in a replay
                self._advance_call(event)
            case events.ResponseFinished():
                self._finish_response(event)
            case events.TextDelta() | events.ThinkingDelta():
                self._stream_prose(event)
            case events.CallDelta():
                self._stream_call(event)
            case events.ResponseDiscarded():
                self._remove(list(self._streams.pop(event.response_id, {}).values()))
            case events.PromptSent():
                labels = tuple(each.label for each in event.attachments)
                self._prompts[event.seq] = self._add(Prompt(event.text, attached=labels), event)
                if event.parent_id is None:
                    self.prompts.append(self._prompts[event.seq])
                    first, cost_usd = len(self.items), self.usage.cost_usd
                    self.standing.begin_turn(first, event.time, cost_usd, is_prompted=True)
            case events.PromptWithdrawn() if prompt := self._prompts.get(event.prompt_seq):
                prompt.is_withdrawn = True
                prompt.touch()
            case events.Noticed():
                self._add(Notice(event.text, event.level, event.detail), event)
            case events.Compacted():
                self.usage.apply(event)
                self._add(Notice(_compaction(event), detail=event.summary), event)
            case events.Renamed():
                self.title = event.title
            case events.TurnEnded():
                self._end_turn(event)
            case events.ConversationStarted() if event.parent_id is None:
                self.workspace = event.workspace
            case _:
                self._advance_call(event)

    def items_under(self, entry: Entry) -> list[Item]:
        """Return what an entry stands for: a stack its members, and a prompt all up to the next."""
        if isinstance(entry, Stack):
            return entry.members
        if isinstance(entry, Prompt) and entry.parent is None:
            later = (prompt.index for prompt in self.prompts if prompt.index > entry.index)
            return self.items[entry.index : next(later, None)]
        return list(entry.rows) if isinstance(entry, TurnSummary) else [entry]

    def replace_with(self, other: "Transcript") -> None:
        """Take over all that another transcript has. Nothing may hold this one's lists yet."""
        other.version += self.version
        vars(self).update(vars(other), standing=other.standing)

    def _advance_call(self, event: Event) -> None:
        match event:
            case events.CallStarted():
                self._start_call(event)
            case events.CallFinished() | events.CallAmended():
                own = self.rows.get(event.call_id) or self._add_row(Call(event.call_id, ""), event)
                self._finish_call(own, event.result, event.time)
                self.standing.rewrite_summaries([own])
            case events.JobProgressed() if row := self.rows.get(event.call_id):
                row.replace(evolve(row.call, job=event.activity))  # no filter depends on it
                if row.parent:
                    row.parent.touch()
            case events.UserRan():
                arguments, is_own = {"command": event.command}, not event.line_of
                arguments |= {"folder": event.folder} if event.folder else {}
                self._add_row(
                    Call(event.call_id, event.tool, arguments, is_users_own=is_own), event
                )
            case events.FilesRestored() if event.call_ids:
                self._mark_undone(event)
            case events.FilesRestored():
                self._mark_reverted(event)
            case events.ResultsLeftOut() | events.ResultsPutBack():
                self._mark_left_out(event)
            case events.ServerBlockArrived():
                self._advance_server_call(event.block)
            case _:
                self._update_open_call(event)

    def _update_open_call(self, event: Event) -> None:
        match event:
            case events.CallConfirming() if row := self.open_rows.get(event.call_id):
                self._update(row, evolve(row.call, status=Status.CONFIRMING))
            case events.CallWaiting() if row := self.open_rows.get(event.call_id):
                self._update(row, evolve(row.call, waits_for=event.obstacle))
            case events.CallRevised() if row := self.open_rows.get(event.call_id):
                self._update(row, evolve(row.call, arguments=event.arguments))
            case events.CallPrinted() if row := self.open_rows.get(event.call_id):
                self._update(row, evolve(row.call, live=event.live))
            case events.CallProgressed() if row := self.open_rows.get(event.call_id):
                self._update(row, evolve(row.call, progress=event.progress))
            case events.HookRunning() if row := self.open_rows.get(event.call_id):
                self._update(row, evolve(row.call, running_hook=event.name))

    def _advance_server_call(self, block: ContentBlock) -> None:
        if type(block) is ServerResultBlock and (row := self.rows.get(block.answered_id)):
            result = block.result
            self._finish_call(row, result, 0)  # the log does not say how long it took
            self._finders.update((source.url, row) for source in result.facts.sources)
        elif type(block) is ServerToolUseBlock and (row := self.open_rows.get(block.id)):
            arguments = block.arguments or row.call.arguments
            call = evolve(row.call, arguments=arguments, status=Status.RUNNING, is_streaming=False)
            self._update(row, call)

    def _follow_server(self, event: events.ResponseFinished) -> None:
        for block in event.blocks:
            self._advance_server_call(block)
        sources = cited_sources(event.blocks) if self._finders else ()
        for row in {self._finders[each.url] for each in sources if each.url in self._finders}:
            if row.call.result:
                self._finish_call(row, citations.mark_cited(row.call.result, sources), 0)

    def _start_call(self, event: events.CallStarted) -> None:
        if row := self.open_rows.get(event.call_id):
            call = row.call
            if event.permit and call.permit and call.permit.is_sandboxed:
                call = evolve(call, started_at=None, is_rerun_outside=True)
            since, permit = call.started_at or event.time or None, event.permit or call.permit
            call = quick_evolve(call, status=Status.RUNNING, started_at=since, permit=permit)
            self._update(row, call)

    def _mark_left_out(self, event: events.ResultsLeftOut | events.ResultsPutBack) -> None:
        is_left_out = isinstance(event, events.ResultsLeftOut)
        for row in filter(None, map(self.rows.get, event.call_ids)):
            self._update(row, evolve(row.call, is_left_out=is_left_out))

    def _mark_undone(self, event: events.FilesRestored) -> None:
        rows = [self.rows[call_id] for call_id in event.call_ids if call_id in self.rows]
        left = set(event.left)
        for row in rows:
            own = tuple(c.path for c in row.call.facts.changes if (row.call.id, c.path) in left)
            is_undone = event.direction == "undo" or bool(own)
            if is_undone != row.call.is_undone:
                self.standing.flip(row)
            self._update(row, evolve(row.call, is_undone=is_undone, left_paths=own))
        self.standing.rewrite_summaries(rows)

    def _mark_reverted(self, event: events.FilesRestored) -> None:
        call_ids = dict.fromkeys(each.call_id for each in self.standing.take_revert(event).hunks)
        rows = [self.rows[call_id] for call_id in call_ids if call_id in self.rows]
        for row in rows:
            self._update(row, evolve(row.call, reverted=self.standing.reverted_hunks(row.call.id)))
        self.standing.rewrite_summaries(rows)
        if event.changes:
            did = "Put back" if event.direction == "redo" else "Reverted"
            paths = some_of([change.path for change in event.changes], 10)
            text = f"{did} changes in {paths}"
            if event.direction == "rewind":
                text = f"The rewind took back changes in {paths}. /redo puts them back"
            self._add(Notice(text), event)

    def _stream_prose(self, event: events.TextDelta | events.ThinkingDelta) -> None:
        stream = self._streams.setdefault(event.response_id, {})
        item = stream.get(event.index)
        text = event.text
        if item is None:
            # Without its leading white space, the finished text would be parsed all over again.
            block = event.response_id, event.index
            text = self._blank_starts.pop(block, "") + text
            if not text.strip():
                self._blank_starts[block] = text
                return
            kind = AnswerText if isinstance(event, events.TextDelta) else Thought
            item = stream[event.index] = self._add(kind(response_id=event.response_id), event)
        if isinstance(item, Prose):
            item.extend(text)

    def _stream_call(self, event: events.CallDelta) -> None:
        stream = self._streams.setdefault(event.response_id, {})
        if event.index not in stream:
            call = Call(event.call_id, event.name, is_streaming=True)
            stream[event.index] = self._add_row(call, event, event.response_id)
        if isinstance(row := stream[event.index], Row):
            row.extend_arguments(event.text)

    def _finish_response(self, event: events.ResponseFinished) -> None:
        if event.parent_id is None:  # a job's end can start a turn, which then has no prompt
            first = len(self.items) - len(self._streams.get(event.response_id, ()))
            self.standing.begin_turn(first, event.time, self.usage.cost_usd)
        self.usage.apply(event)
        unclaimed = list(self._streams.pop(event.response_id, {}).values())
        for index, block in citations.join_cited_text(event.blocks):
            item: Item
            if isinstance(block, CallBlock):
                item = self._settle_call(block, event)
            elif isinstance(block, (TextBlock, ThinkingBlock)) and (text := block.text).strip():
                kind = AnswerText if isinstance(block, TextBlock) else Thought
                streamed = next((item for item in unclaimed if isinstance(item, kind)), None)
                item = streamed or self._add(kind(response_id=event.response_id), event)
                item.finish(text)
            else:
                continue
            item.time = event.time  # a replay has no earlier one
            item.key = f"{event.seq}.{index}"
            if item in unclaimed:
                unclaimed.remove(item)
        self._remove(unclaimed)
        self._follow_server(event)

    def _settle_call(self, block: CallBlock, event: events.ResponseFinished) -> Row:
        call = block.call
        if (broken := event.broken_arguments.get(call.id)) is not None:
            call = evolve(call, arguments=partial_arguments(broken))
        row = self.rows.get(call.id)
        if row is None:
            return self._add_row(call, event, event.response_id)
        is_renamed = row.call.name != call.name  # it was an orphan, or stood for an MCP tool
        call = evolve(row.call, name=call.name, arguments=call.arguments, is_streaming=False)
        self._update(row, call)
        if is_renamed:
            self.tool_names.add(call.name)
            self._stacker.restack(row.siblings, row.index)
        return row

    def _finish_call(self, row: Row, result: Result | None, time: float) -> None:
        finished_at = None if row.call.facts.awaits_job else row.call.finished_at
        call = quick_evolve(
            row.call,
            status=result.status if result else Status.INTERRUPTED,
            result=result,
            finished_at=(finished_at or time or None) if result else None,
            job=None,
            is_streaming=False,
            live=None,
            progress=None,
        )
        if call.status is Status.SUCCEEDED and call.name in TODO_TOOLS:
            call = self._supersede_todos(row, call)
        self._update(row, self.standing.take(row, call))

    def _supersede_todos(self, row: Row, call: Call) -> Call:
        """Mark the todo list that a call replaces, and return the call with that list beside it."""
        earlier = self._todo_lists.setdefault(row.parent, row)
        if earlier.index >= row.index:
            return call
        self._todo_lists[row.parent] = row
        earlier.replace(evolve(earlier.call, is_superseded=True))  # no news, so no amendment
        return evolve(call, earlier_arguments=earlier.call.arguments)

    def _end_turn(self, event: events.TurnEnded) -> None:
        parent = self.rows.get(event.parent_id or "")
        for row in list(self.open_rows.values()):
            if parent is None or row.parent is parent:
                self._finish_call(row, None, event.time)
        if event.error:
            insort(self.failures, self._add(Notice(event.error, Level.ERROR), event), key=order)
        elif event.outcome is Outcome.INTERRUPTED:
            self._add(Notice("Interrupted."), event)
        if event.parent_id is None and (
            summary := self.standing.end_turn(self.items, self.usage.cost_usd)
        ):
            self._add(summary, event).key += ".summary"

    def _add(self, item: _Item, event: Event) -> _Item:
        item.parent = self.rows.get(event.parent_id or "")
        item.siblings = item.parent.children if item.parent else self.items
        item.index, item.time, item.key = len(item.siblings), event.time, str(event.seq)
        item.siblings.append(item)
        return item

    def _add_row(self, call: Call, event: Event, response_id: str = "") -> Row:
        row = self._add(Row(call, response_id=response_id), event)
        self.rows[call.id] = self.open_rows[call.id] = row
        row.number = len(self.rows)
        self.numbered[row.number - 1 :] = [row]
        self.tool_names.add(call.name)
        self._stacker.placed(row)
        self._count_nested(row, +1)
        return row

    def _update(self, row: Row, call: Call) -> None:
        before = row.call
        if row.is_settled:
            self.amended.append(row)
        row.replace(call)
        _keep_listed(self.failures, row, before.shows_failure, call.shows_failure)
        _keep_listed(self.changers, row, bool(before.facts.changes), bool(call.facts.changes))
        if not call.status.is_open:
            self.open_rows.pop(call.id, None)
        if row.parent and (call.facts.changes or before.facts.changes):
            self._update(row.parent, with_nested_changes(row.parent))
        elif row.parent:
            row.parent.touch()

    def _count_nested(self, row: Row, change: int) -> None:
        if parent := row.parent:
            count = parent.call.nested_calls + change
            self._update(parent, evolve(parent.call, nested_calls=count))

    def _remove(self, items: list[Item]) -> None:
        if not items:
            return
        siblings, start = items[0].siblings, min(item.index for item in items)
        self._stacker.release(siblings, start)
        siblings[start:] = [item for item in siblings[start:] if item not in items]
        for index in range(start, len(siblings)):
            siblings[index].index = index
        for row in (item for item in items if isinstance(item, Row)):
            self.rows.pop(row.call.id, None)
            self.open_rows.pop(row.call.id, None)
            _keep_listed(self.failures, row, row.call.shows_failure, False)
            self._stacker.forget(row)
            self._count_nested(row, -1)
        self._stacker.restack(siblings, start)
        del self.numbered[len(self.rows) :]
        for number, row in zip(
            range(len(self.rows), 0, -1), reversed(self.rows.values()), strict=True
        ):
            if row.number == number:
                break
            row.number, self.numbered[number - 1] = number, row


def _compaction(event: events.Compacted) -> str:
    if not event.tokens_before:
        return "Compacted into a summary"
    return f"Compacted {event.tokens_before:,} tokens into a summary"


def _keep_listed(landmarks: list[Item], row: Row, was: bool, is_now: bool) -> None:
    if is_now and not was:
        insort(landmarks, row, key=order)
    elif was and not is_now:
        landmarks.remove(row)
