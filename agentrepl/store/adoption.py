"""This module makes a conversation of our own from another agent's log, which it only reads.

An importer's events are enough for a screen. A history needs more: whole responses, a result right
after each call, names and ids that every API takes, and nothing that a rewind left behind.

Images, saved outputs and the other agent's cost are not copied.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from attrs import evolve

from agentrepl.core.blocks import ContentBlock, StopReason, ToolUseBlock
from agentrepl.core.calls import Result, Status
from agentrepl.core.events import (
    CallAmended,
    CallFinished,
    CallStarted,
    Compacted,
    ConversationStarted,
    Event,
    ModelTold,
    NoteKind,
    Noticed,
    Outcome,
    PromptSent,
    Renamed,
    ResponseFinished,
    ThinkingDropped,
    TurnEnded,
)
from agentrepl.store import index
from agentrepl.store.importers.reader import BadLog, LogReader
from agentrepl.store.importers.recorder import Jumps
from agentrepl.store.log import Log, StoreError

_MAX_NAME_CHARACTERS = 64  # OpenAI's limit, which is the lowest
_NO_RESULT = Result(
    Status.INTERRUPTED,
    "The log has no result for this call. It may or may not have run.",
    error="the log has no result",
)
_NO_PROMPT = "[The log has no prompt here.{}]"
_NO_SUMMARY = "The other agent compacted here. Its summary cannot be read, so nothing is left out."
_HANDOVER = """\
[The conversation so far was held in another agent ({agent}){folder}, and goes on here. Its tools \
are gone: use only those that you have now, with their names and arguments. Its background \
commands are out of reach, and files may have changed: read one again before you edit it.]"""


def adopt(path: Path, workspace: Path, masked: Callable[[list[Event]], list[Event]]) -> Log:
    """Return a new, stored conversation that goes on from a log. Raises `StoreError`.

    `masked` takes the secrets out of the events before any is stored.
    """
    try:
        with closing(LogReader(path)) as reader:
            events = reader.read_all()
    except BadLog as error:
        raise StoreError(str(error)) from error
    if reader.agent == index.OURS:
        raise StoreError(
            f"{path} is a log of agentrepl, which -r takes by its id: see `agentrepl list --all`. "
            "`agentrepl view` reads one that is not listed there."
        )
    past = masked(list(_Rebuilder(_current(events, reader.jumps)).events(None)))
    if not any(isinstance(each, PromptSent | ResponseFinished) for each in past):
        raise StoreError(f"Nothing was said in {path}. `agentrepl view` lists other logs.")
    folder = next((each.workspace for each in events if type(each) is ConversationStarted), "")
    past += (evolve(each, time=past[-1].time) for each in _handover(reader, folder, workspace))
    return Log.of([evolve(each, seq=seq) for seq, each in enumerate(past, 1)], workspace)


def _handover(reader: LogReader, folder: str, workspace: Path) -> list[Event]:
    """Return the events that tell the model and the user of the change of agent."""
    has_moved = folder not in ("", index.folder_name(workspace))
    note = _HANDOVER.format(agent=reader.agent, folder=f", in {folder}" * has_moved)
    notice = f"This goes on from a copy of the {reader.agent} log. Its calls cannot be undone."
    moved = f" It worked in {folder}, and goes on here." * has_moved
    return [ThinkingDropped(), ModelTold(note, NoteKind.RESUMED), Noticed(notice + moved)]


def _current(events: Sequence[Event], jumps: Jumps) -> list[Event]:
    """Return the events that no rewind left behind, with each summary after what it covers."""
    kept: list[Event] = []
    last_seq = events[-1].seq if events else 0
    for event in reversed(events):
        if event.parent_id is not None:  # it stays or goes with its task
            kept.append(event)
        elif event.seq <= last_seq and event.seq in jumps.rewinds:
            last_seq = jumps.rewinds[event.seq]
            kept.append(TurnEnded(Outcome.DONE, seq=event.seq, time=event.time))
        elif event.seq <= last_seq or type(event) is Renamed:
            kept.append(event)
    return sorted(kept, key=lambda each: (jumps.summaries.get(each.seq, each.seq), each.seq))


class _Rebuilder:
    """Puts imported events into the order and shape in which our own agent emits them."""

    def __init__(self, events: Iterable[Event]) -> None:
        self._threads: defaultdict[str | None, list[Event]] = defaultdict(list)
        self._endings: dict[str, CallFinished | CallAmended] = {}
        self._ids: dict[str | None, str | None] = {None: None}  # ours, by the other agent's
        for event in events:
            self._threads[event.parent_id].append(event)
            if isinstance(event, CallFinished | CallAmended):
                self._endings[event.call_id] = event

    def events(self, parent_id: str | None) -> Iterator[Event]:
        """Yield the events of the main agent, or of the subagent of a call."""
        for event in _in_turns(_whole_responses(self._threads.pop(parent_id, ()))):
            event = evolve(event, parent_id=self._ids[parent_id])
            if isinstance(event, ResponseFinished):
                yield from self._exchange(event)
            else:
                yield event

    def _exchange(self, response: ResponseFinished) -> Iterator[Event]:
        """Yield a response, and then each of its calls from start to end."""
        blocks = tuple(map(self._valid, response.blocks))
        stop_reason = StopReason.TOOL_USE if response.calls else StopReason.END_TURN
        response_id = f"adopted_response_{response.seq}"
        yield evolve(response, response_id=response_id, blocks=blocks, stop_reason=stop_reason)
        for call in response.calls:
            call_id, parent_id = self._ids[call.id] or "", response.parent_id
            yield CallStarted(call_id, time=response.time, parent_id=parent_id)
            yield from self.events(call.id)
            ending = self._endings.get(call.id) or CallFinished("", _NO_RESULT, time=response.time)
            # Its jobs and saved outputs are the other agent's, and ours have ids of the same form.
            facts = evolve(ending.result.facts, job_id=None, job_running=False, awaits_job=False)
            result = evolve(ending.result, facts=facts, output_file=None)
            yield CallFinished(call_id, result, time=ending.time, parent_id=parent_id)

    def _valid(self, block: ContentBlock) -> ContentBlock:
        if not isinstance(block, ToolUseBlock):
            return block
        self._ids[block.id] = call_id = f"adopted_{len(self._ids)}"
        name = re.sub(r"[^a-zA-Z0-9_-]", "_", block.name)[:_MAX_NAME_CHARACTERS]
        return ToolUseBlock.of(call_id, name, block.arguments)


def _whole_responses(events: Iterable[Event]) -> list[Event]:
    """Join the pieces of each response, and drop what is not ours: usage, and the calls' events."""
    joined: list[Event] = []
    pieces: dict[int, list[ContentBlock]] = {}  # by the response's place in `joined`
    growing: list[ContentBlock] | None = None
    for event in events:
        match event:
            case ResponseFinished() if event.blocks:
                if growing is None:
                    growing = pieces[len(joined)] = []
                    whole = ResponseFinished("", (), model=event.model, is_adopted=True)
                    joined.append(evolve(whole, seq=event.seq, time=event.time))
                growing += event.blocks
            case CallFinished():
                growing = None
            case Compacted() if not event.summary.strip():
                joined.append(Noticed(_NO_SUMMARY, time=event.time))
            case Compacted():
                growing = None
                joined.append(evolve(event, is_adopted=True))
            case PromptSent() | TurnEnded():
                growing = None
                joined.append(event)
            case Noticed() | Renamed():
                joined.append(event)
    return [
        evolve(each, blocks=tuple(pieces[at])) if isinstance(each, ResponseFinished) else each
        for at, each in enumerate(joined)
    ]


def _in_turns(events: Iterable[Event]) -> Iterator[Event]:
    """Give each response something to answer, and end each turn once."""
    is_users_turn, is_in_turn, notice, time = True, False, "", 0.0
    for event in events:
        time = event.time
        match event:
            case ResponseFinished():
                if is_users_turn:  # a slash command or a job's end led to it
                    yield ModelTold(_NO_PROMPT.format(notice), time=time)
                is_users_turn, is_in_turn, notice = not event.calls, True, ""
            case PromptSent():
                is_users_turn, is_in_turn = False, True
            case Compacted():
                is_users_turn = False
            case Noticed():
                notice = f" The user saw: {event.text}"
            case TurnEnded() if not (is_in_turn or event.error):
                continue
            case TurnEnded():
                is_in_turn = False
        yield event
    if is_in_turn:
        yield TurnEnded(Outcome.DONE, time=time)
