"""Turns events into lines of text. Each thing is said once, when it is whole."""

import asyncio
import math
from bisect import insort
from collections.abc import Callable, Sequence

from attrs import define, field

from agentrepl.core import events
from agentrepl.core.blocks import ContentBlock, ServerResultBlock
from agentrepl.core.events import Event, Level, Outcome
from agentrepl.core.humanize import duration, plural
from agentrepl.core.text import clean
from agentrepl.ui.plain.prose import ProseReader
from agentrepl.ui.plain.rows import RowDescriber, indented, labelled, spoken
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.text.fragments import Line
from agentrepl.view.transcript.backlog import start_of_end
from agentrepl.view.transcript.items import Item, Prose, Row, Thought, TurnSummary

_SLOW_SECONDS = 0.5  # a quicker call gets one line, at its end
_THOUGHT_LINES = {"compact": 0, "normal": 3, "verbose": None}
_LEVELS = {Level.INFO: "notice", Level.WARNING: "warning", Level.ERROR: "error"}


@define
class _Progress:
    """Records how much of one answer or thought has been said."""

    reader: ProseReader = field(factory=ProseReader)
    offset: int = 0
    said: int = 0
    hidden: int = 0


def _spoken_note(note: Line) -> str:
    """Return a note of a turn's summary, with a pause between its files and their lines."""
    return ", ".join(filter(None, (spoken(note[:1]), spoken(note[1:]).strip())))


class Narrator:
    """Keeps the transcript, and passes the lines for each event to `say`."""

    def __init__(self, appearance: Appearance, say: Callable[..., None]) -> None:
        self.transcript = appearance.new_transcript()
        self.rows = RowDescriber(self.transcript, appearance)
        self.echoed: str | None = None  # a prompt that the terminal has just shown
        self._write = say
        self._thought_lines = _THOUGHT_LINES[appearance.settings.ui.verbosity]
        self._response_start = 0
        self._progress: dict[Item, _Progress] = {}
        self._speaker: Item | None = None  # whose line was the last
        self._unannounced: dict[Row, asyncio.TimerHandle] = {}
        self._finished: list[Row] = []  # and not yet said
        self._summary: TurnSummary | None = None  # the last that was said
        self._confirmed: set[str] = set()
        self._served: set[Row] = set()  # calls that ran at the API, and have been said

    def say(self, *lines: str) -> None:
        if lines:
            self._speaker = None
            self._write(*lines)

    def replay(self, past: Sequence[Event]) -> None:
        """Replay a stored conversation. All of it is kept, but only a long one's end is said."""
        if cut := start_of_end(past):
            for event in past[:cut]:
                self.transcript.apply(event)
            for row in self.transcript.rows.values():
                self.rows.number(row)
            self._end_response()
            self.say("notice: This is only the end. The model and the commands have all of it.")
        for event in past[cut:]:
            self.on_event(event)

    def on_event(self, event: Event) -> None:
        ending = isinstance(event, events.TurnEnded)
        were_open = list(self.transcript.open_rows.values()) if ending else []
        self.transcript.apply(event)
        for row in were_open:
            if row.is_settled:
                self._finish(row)
        self._follow_calls(event)
        if event.parent_id is None:
            self._follow_conversation(event)
        match event:
            case events.Noticed():
                self.say(*labelled(self._whose(event) + _LEVELS[event.level], event.text))
                self.say(*indented(clean(event.detail).splitlines()))
            case events.Compacted():
                self.say(f"{self._whose(event)}notice: Compacted. The model now sees this summary:")
                self.say(*indented(ProseReader().read(clean(event.summary))))
            case events.RetryScheduled():
                attempt = f"attempt {event.attempt} of {event.max_attempts}"
                when = f"retrying in {duration(event.delay_seconds)}, {attempt}"
                self.say(f"{self._whose(event)}{when}: {event.reason}")

    def _whose(self, event: Event) -> str:
        """Return the prefix that names an event's subagent, or "" in the main conversation."""
        parent = self.transcript.rows.get(event.parent_id or "")
        return f"subagent of call {self.rows.number(parent)}, " if parent else ""

    def _follow_conversation(self, event: Event) -> None:
        match event:
            case events.TextDelta() | events.ThinkingDelta() | events.CallDelta():
                self._say_response(event.response_id)
            case events.ResponseFinished():
                self._say_response(event.response_id)
                self._end_response()
            case events.ResponseDiscarded():
                if any(progress.said for progress in self._progress.values()):
                    self.say("notice: That response broke off and is discarded. Disregard it.")
                self._end_response()
            case events.PromptSent():
                if event.text != self.echoed:
                    self.say(*labelled("you", event.text))
                self.echoed = None
                for each in event.attachments:
                    self.say(*labelled("attached", each.label))
            case events.TurnEnded():
                if event.error:
                    self.say(*labelled("error", event.error))
                elif event.outcome is Outcome.INTERRUPTED:
                    self.say("Interrupted.")
                for item in self.transcript.items[-1:]:
                    if isinstance(item, TurnSummary) and item is not self._summary:
                        self._summary = item
                        self.say(f"summary: {', '.join(map(_spoken_note, item.notes))}")
                for prompt in event.unsent:
                    self.say(*labelled("not sent", prompt))

    def _say_response(self, response_id: str) -> None:
        items = self.transcript.items[self._response_start :]
        items = [item for item in items if item.response_id == response_id]
        for item in items:
            if isinstance(item, Prose):
                self._say_prose(item, is_whole=item.is_settled or item is not items[-1])

    def _end_response(self) -> None:
        self._response_start, self._progress = len(self.transcript.items), {}

    def _say_prose(self, item: Prose, *, is_whole: bool) -> None:
        progress = self._progress.setdefault(item, _Progress())
        text = item.text.lstrip()  # blanks that stream first are in the finished text alone
        end = len(text) if is_whole else text.rfind("\n") + 1
        lines = progress.reader.read(text[progress.offset : end])
        progress.offset = max(progress.offset, end)
        is_thought = isinstance(item, Thought)
        if is_thought and self._thought_lines is not None:
            room = self._thought_lines - progress.said
            lines, progress.hidden = lines[:room], progress.hidden + len(lines[room:])
            if is_whole and progress.hidden and self._thought_lines:
                lines.append(f"{plural(progress.hidden, 'more line')}: /thinking")
                progress.hidden = 0
        if lines:
            said = indented(lines)
            if self._speaker is not item:
                said[0] = f"{'thinking' if is_thought else 'assistant'}: {lines[0]}"
            self.say(*said)
            progress.said, self._speaker = progress.said + len(lines), item

    def _follow_calls(self, event: Event) -> None:
        rows = self.transcript.rows
        match event:
            case events.ResponseFinished():
                for block in event.blocks:  # a log has no `ServerBlockArrived`
                    self._follow_server(block)
                for call in event.calls:
                    self.rows.number(rows[call.id])
            case events.CallConfirming() if row := rows.get(event.call_id):
                self._confirmed.add(event.call_id)
                self._announce(row.parent)
                self._stop_timer(row)
                self._say_finished()
            case events.CallStarted() if row := self.transcript.open_rows.get(event.call_id):
                self._announce(row.parent)
                self._stop_timer(row)
                loop = asyncio.get_running_loop()
                self._unannounced[row] = loop.call_later(_SLOW_SECONDS, self._announce, row)
            case events.CallFinished() | events.CallAmended():
                self._finish(rows[event.call_id])
            case events.ServerBlockArrived():
                self._follow_server(event.block)

    def _follow_server(self, block: ContentBlock) -> None:
        row = isinstance(block, ServerResultBlock) and self.transcript.rows.get(block.answered_id)
        if row and row not in self._served:
            self._served.add(row)
            self._finish(row)

    def _announce(self, row: Row | None) -> None:
        """Say that a call is running, unless that has been said or it has ended."""
        if row and self._stop_timer(row):
            self.say(self.rows.headline(row))
            self._say_finished()

    def _stop_timer(self, row: Row) -> bool:
        timer = self._unannounced.pop(row, None)
        if timer:
            timer.cancel()
        return timer is not None

    def _finish(self, row: Row) -> None:
        self._announce(row.parent)
        self._stop_timer(row)
        insort(self._finished, row, key=self.rows.number)
        self._say_finished()

    def _say_finished(self) -> None:
        """Say the finished calls in order, holding back any behind an unannounced earlier one."""
        silent = min(map(self.rows.number, self._unannounced), default=math.inf)
        while self._finished and self.rows.number(self._finished[0]) < silent:
            row = self._finished.pop(0)
            self.say(*self.rows.folded(row, was_confirmed=row.call.id in self._confirmed))
