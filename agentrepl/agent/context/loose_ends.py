"""Tells a model that is ending its turn, once, what it has left unchecked, failed or open."""

from collections.abc import Callable

from agentrepl.core.calls import Call, ChangeKind, Status, ToolError
from agentrepl.core.events import (
    CallAmended,
    CallFinished,
    Emit,
    Event,
    FilesRestored,
    ModelTold,
    Noticed,
    PromptSent,
    ResponseFinished,
    TurnEnded,
)
from agentrepl.core.humanize import plural, some_of
from agentrepl.tools.schema import spec_for
from agentrepl.tools.tasks import TodoStatus, TodoWrite

_MAX_NAMED = 8
_PROSE = (".md", ".rst", ".txt", ".adoc")  # which no check is expected to cover
_NOT_PROSE = ("cmakelists", "requirements")
_ADVICE = (
    "Deal with what needs it, or say why it stays so. Your last message is the answer to the "
    "user, so it must stand alone."
)


class LooseEnds:
    """Gathers the facts of the work on the user's latest prompt. It must be given every event.

    `is_wanted` says whether the model may be sent back now.
    """

    def __init__(self, is_wanted: Callable[[], bool]) -> None:
        self._is_wanted = is_wanted
        self._calls: dict[str, Call] = {}  # those that are open, or whose job is
        self._job_starts: dict[str, int] = {}  # the `seq` at which each of those calls left a job
        self._check_commands: set[str] = set()  # a later run that passes may print nothing
        self._begin_work()

    def _begin_work(self) -> None:
        self._has_told = self._has_turn_ended = False
        self._unchecked: dict[str, int] = {}  # the `seq` of each file's last change
        self._created: set[str] = set()
        self._failed_jobs: dict[str, str] = {}  # the id of each, by its command
        self._just_failed: dict[str, str] = {}  # the model's next words are about these anyway
        self._open_todos: list[str] = []

    def on_event(self, event: Event) -> None:
        match event:
            case ResponseFinished() if event.calls:
                self._calls.update((call.id, call) for call in event.calls)
                self._failed_jobs |= self._just_failed
                self._just_failed = {}
            case CallFinished() | CallAmended() if call := self._calls.get(event.call_id):
                if call.name != TodoWrite.name:
                    self._take(call, event)
                elif event.parent_id is None and event.result.status is Status.SUCCEEDED:
                    self._open_todos = _open_todos(call)
                if not (event.result.facts.awaits_job or event.result.facts.awaits_snapshot):
                    del self._calls[call.id]
                    self._job_starts.pop(call.id, None)
            case FilesRestored():
                for change in event.changes:
                    self._unchecked.pop(change.path, None)
            case TurnEnded():
                self._has_turn_ended = True
            case PromptSent(parent_id=None) if self._has_turn_ended:
                self._begin_work()  # a turn that a job starts goes on with the same work

    def _take(self, call: Call, event: CallFinished | CallAmended) -> None:
        facts, command = event.result.facts, str(call.arguments.get("command", ""))
        if facts.awaits_job:
            self._job_starts.setdefault(call.id, event.seq)
        if isinstance(event, CallFinished):  # it was run again, so that run's outcome counts
            self._failed_jobs.pop(command, None)
        elif facts.job_id and event.result.status is Status.FAILED:
            self._just_failed[command] = facts.job_id
        self._created.update(each.path for each in facts.changes if each.kind is ChangeKind.CREATED)
        if facts.checks and command:
            self._check_commands.add(command)
        if facts.exit_code is not None and command in self._check_commands:
            # A job has checked nothing that was edited after it began.
            began = self._job_starts.get(call.id, event.seq)
            self._unchecked = {path: seq for path, seq in self._unchecked.items() if seq > began}
            return
        for change in facts.changes:
            if change.kind is ChangeKind.DELETED and change.path in self._created:
                self._unchecked.pop(change.path, None)  # a scratch file was cleared away
            elif not (change.is_uncertain or change.is_private or _is_prose(change.path)):
                self._unchecked[change.path] = event.seq

    def remind(self, emit: Emit, answer: str) -> bool:
        """Tell the model of any loose ends, and say whether it must go on.

        An answer that ends in a question is waiting for the user, and stands.
        """
        facts = self._facts()
        is_question = answer.rstrip("*_ \n").endswith(("?", "\N{FULLWIDTH QUESTION MARK}"))
        if self._has_told or not facts or is_question or not self._is_wanted():
            return False
        self._has_told = True
        emit(Noticed(f"Reminded the model: {'; '.join(facts)}."))
        listed = "".join(f"- {fact}\n" for fact in facts.values())
        emit(ModelTold(f"[Before you end:\n{listed}{_ADVICE}]"))
        return True

    def _facts(self) -> dict[str, str]:
        """Return each fact as the model is told it, by the short form that the user is shown."""
        facts = {}
        if self._check_commands and (files := list(self._unchecked)):
            brief = f"{plural(len(files), 'file')} edited since the last check"
            facts[brief] = f"Edited since the last check ran: {some_of(files, _MAX_NAMED)}"
        for command, job_id in self._failed_jobs.items():
            facts[f"{job_id} failed"] = f"{job_id} failed and was not run again: {command[:200]}"
        if todos := self._open_todos:
            facts[plural(len(todos), "open todo")] = f"Open todos: {'; '.join(todos[:_MAX_NAMED])}"
        return facts


def _is_prose(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return name.endswith(_PROSE) and not name.startswith(_NOT_PROSE)


def _open_todos(call: Call) -> list[str]:
    try:
        todos = spec_for(TodoWrite).parse(call.arguments)
    except ToolError:  # another agent's list, whose statuses are its own
        return []
    assert isinstance(todos, TodoWrite)
    return [each.content[:200] for each in todos.todos if each.status is not TodoStatus.COMPLETED]
