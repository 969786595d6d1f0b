"""This module makes events of what an importer reports. It pairs results and closes turns.

Another agent's log does not say when a call was approved, so a call's time includes that wait.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from attrs import Factory, define

from agentrepl.core import events
from agentrepl.core.blocks import StopReason, TextBlock, ThinkingBlock, ToolUseBlock
from agentrepl.core.calls import Call, Result
from agentrepl.core.escapes import drop_sequences
from agentrepl.core.events import Event, Level, Outcome, Usage
from agentrepl.core.frozen import frozen, quick_evolve
from agentrepl.core.json_data import Json
from agentrepl.core.text import fence_for
from agentrepl.store.importers import fields
from agentrepl.store.importers.results import with_checks

Importer = Callable[[Json], None]  # takes each record in turn
ImportedBlock = TextBlock | ThinkingBlock | ToolUseBlock
MakeResult = Callable[[Call], Result]  # what a result means depends on its call

REWOUND = "Went back to an earlier point. The model no longer sees what came after it."
_NO_USAGE = Usage()


@frozen
class LogFormat:
    """Names an agent, with the test for its records and the maker of its importer."""

    agent: str
    recognises: Callable[[Json], bool]  # is asked about each record until one format says yes
    importer: Callable[["Recorder"], Importer]


@define
class Jumps:
    """Holds the places where the model's history departs from the log's order. Each is a `seq`."""

    rewinds: dict[int, int] = Factory(dict)  # the last that stays, by the rewind's notice
    summaries: dict[int, int] = Factory(dict)  # the last that is covered, by the compaction


@define
class ImportState:
    """Holds what a log and the logs of its subagents have in common."""

    path: Path | None
    ready: list[Event] = Factory(list)
    seq: int = 0
    unknown: int = 0
    damaged: int = 0
    calls: dict[str, Call] = Factory(dict)
    finished: set[str] = Factory(set)
    recorders: list["Recorder"] = Factory(list)
    subagents: dict[Path, "Recorder"] = Factory(dict)
    unread: list[Path] = Factory(list)
    jumps: Jumps = Factory(Jumps)

    def file(self, *names: str) -> Path | None:
        """Return an existing file below the log's own folder, or None.

        Names come from the log, so they are not trusted.
        """
        if self.path is None:
            return None
        try:
            folder = self.path.parent.resolve()
            path = folder.joinpath(*names).resolve()
            return path if path.is_relative_to(folder) and path.is_file() else None
        except (OSError, ValueError, RuntimeError):
            return None


class Recorder:
    """Makes one agent's events: the main one's, or a subagent's under `parent_id`."""

    def __init__(self, state: ImportState, parent_id: str | None = None, time: float = 0.0) -> None:
        self.state = state
        self.parent_id = parent_id
        self.time = time
        self.held: Event | None = None  # waits for the next record, which may complete it
        self._has_started = parent_id is not None
        self._is_in_turn = False
        self._turn_starts: list[int] = []  # the `seq` before each turn that stands
        self._spent: events.ResponseFinished | None = None
        self._counted: set[str] = set()
        self._early: dict[str, MakeResult] = {}
        self._running: dict[str, MakeResult] = {}
        self._orphans: dict[str, MakeResult] = {}
        state.recorders.append(self)

    def keep(self, event: Event) -> None:
        """Pass on an event that has its stamps already."""
        self.state.seq = max(self.state.seq, event.seq)
        self.state.ready.append(event)
        if event.parent_id == self.parent_id:
            if type(event) in (events.PromptSent, events.ResponseFinished):
                self._is_in_turn = True
            elif type(event) is events.TurnEnded:
                self._is_in_turn = False

    def emit(self, event: Event) -> None:
        self._release()
        seq = self.state.seq + 1
        self.keep(quick_evolve(event, seq=seq, time=self.time, parent_id=self.parent_id))

    def hold(self, event: Event) -> None:
        """Keep an event back until the next one is emitted, so that it can still be replaced."""
        self._release()
        self.held = event

    def set_time(self, timestamp: Any) -> None:
        self.time = fields.seconds(timestamp) or self.time

    def skip(self) -> None:
        """Count a record, or a part of one, that is not understood."""
        self.state.unknown += 1

    def start(self, workspace: str) -> None:
        if not self._has_started:
            self._has_started = True
            self.emit(events.ConversationStarted(workspace, "", ()))

    def rename(self, title: str) -> None:
        if title.strip() and self.parent_id is None:
            self.emit(events.Renamed(fields.first_line(title)))

    def prompt(self, text: str, *, is_queued: bool = False) -> None:
        if text.strip():
            if not is_queued:
                self.end_turn()
                self._turn_starts.append(self.state.seq)
            self.emit(events.PromptSent(text.strip()))

    def rewind(self, to_seq: int | None) -> None:
        """Record that the model lost all after `to_seq`, or None if the log does not say where."""
        self.end_turn()
        self.notice(REWOUND)
        if to_seq is not None:
            self.state.jumps.rewinds[self.state.seq] = to_seq

    def rewind_turns(self, count: int) -> None:
        """Record that the model lost the last `count` turns."""
        kept = max(len(self._turn_starts) - count, 0)
        self.rewind(self._turn_starts[kept] if self._turn_starts[kept:] else None)
        del self._turn_starts[kept:]

    def notice(self, text: str, level: Level = Level.INFO) -> None:
        """Record a notice, whose first line is shown, and the rest when it is opened."""
        text = drop_sequences(text).strip()
        if line := fields.first_line(text):
            self.emit(events.Noticed(line, level, detail="" if line == text else fenced(text)))

    def respond(self, response_id: str, blocks: Iterable[ImportedBlock], model: str = "") -> None:
        """Record more of a response. A call that is known already is left out."""
        kept = tuple(block for block in blocks if self._admit(block))
        if not kept:
            return
        if self._spent and self._spent.response_id != response_id:
            self._settle_usage()
        call_ids = [block.id for block in kept if type(block) is ToolUseBlock]
        stop_reason = StopReason.TOOL_USE if call_ids else StopReason.END_TURN
        self.emit(events.ResponseFinished(response_id, kept, stop_reason, model))
        for call_id in call_ids:
            if ending := self._early.pop(call_id, None) or self._orphans.pop(call_id, None):
                self.end_call(call_id, ending)
            else:
                self.emit(events.CallStarted(call_id))

    def record_usage(
        self, response_id: str, usage: Usage, model: str, cost: float | None = None
    ) -> None:
        """Record a response's usage.

        Logs repeat it as it grows, so the last is emitted once the response is over.
        """
        if usage == _NO_USAGE or response_id in self._counted:
            return
        if self._spent and self._spent.response_id != response_id:
            self._settle_usage()
        self._spent = events.ResponseFinished(
            response_id, (), model=model, usage=usage, cost_usd=cost
        )

    def leave_running(self, call_id: str, ending: MakeResult) -> None:
        """Record how a call stands, in case the turn ends before it does."""
        self._running[call_id] = ending

    def end_call(self, call_id: str, ending: MakeResult) -> None:
        """Record a call's result. One that comes before its call waits for it."""
        self._running.pop(call_id, None)
        if call := self.state.calls.get(call_id):
            self._conclude(call_id, ending(call))
        elif call_id:
            self._early[call_id] = ending
        else:
            self.skip()

    def end_turn(self, outcome: Outcome = Outcome.DONE, error: str = "") -> None:
        self._release()
        self._settle_usage()
        for call_id, ending in list(self._running.items()):
            self.end_call(call_id, ending)
        for call_id, ending in self._early.items():
            self._conclude(call_id, ending(Call(call_id, "")))
        self._orphans |= self._early
        self._early = {}
        if self._is_in_turn or error:
            self.emit(events.TurnEnded(outcome, fields.first_line(error)))

    def nest(self, call_id: str, path: Path | None) -> None:
        """Have a subagent's own log read under a call."""
        state = self.state
        if path and call_id in state.calls and path not in state.subagents:
            state.subagents[path] = Recorder(state, call_id, self.time)
            state.unread.append(path)

    def _admit(self, block: ImportedBlock) -> bool:
        if not isinstance(block, ToolUseBlock):
            return bool(block.text.strip())
        if block.id in self.state.calls:
            return False
        self.state.calls[block.id] = block.call
        return True

    def _conclude(self, call_id: str, result: Result) -> None:
        result = with_checks(result, self.state.calls.get(call_id))
        is_later = call_id in self.state.finished
        self.state.finished.add(call_id)
        self.emit((events.CallAmended if is_later else events.CallFinished)(call_id, result))

    def _release(self) -> None:
        if held := self.held:
            self.held = None
            self.emit(held)

    def _settle_usage(self) -> None:
        if spent := self._spent:
            self._spent = None
            self._counted.add(spent.response_id)
            self.emit(spent)

    def new_id(self, kind: str) -> str:
        """Make an id for a response or a call that has none in the log."""
        self.state.seq += 1
        return f"{kind}-{self.state.seq}"

    def call_block(self, call_id: str, name: str, arguments: Any) -> ToolUseBlock:
        if not isinstance(arguments, dict):
            arguments = {} if arguments is None else {"input": arguments}
        call_id = call_id or self.new_id("call")
        return ToolUseBlock.of(call_id, name or "unnamed", arguments)


def fenced(text: str) -> str:
    """Return output as markdown that shows it as it is."""
    text = drop_sequences(text).strip("\n")
    fence = fence_for(text)
    return f"{fence}\n{text}\n{fence}" if text.strip() else ""


def own_command(command: str, output: str = "", ending: str = "") -> events.Noticed:
    """Return a notice of something that the user ran, which is no call of the model's."""
    line = fields.first_line(command)
    shown = output if line == command.strip() else f"{command}\n\n{output}"
    return events.Noticed(f"You ran {line}{ending and f' ({ending})'}", detail=fenced(shown))
