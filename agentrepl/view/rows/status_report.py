"""This module lists where things stand, for `/status`, with the row that each line is about."""

from collections.abc import Callable, Iterator, Sequence

from agentrepl.core.calls import Call, Status, command_of
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import plural, some_of
from agentrepl.view.formatters.tasks import todos_of
from agentrepl.view.text.fragments import Line
from agentrepl.view.transcript.failures import error_of, last_output_line
from agentrepl.view.transcript.items import Row, order
from agentrepl.view.transcript.standing import Revert, bare_command, standing_changes
from agentrepl.view.transcript.transcript import Transcript

_MOST_ENTRIES = 20  # under one heading
_MOST_FAILURES = 10  # of one check
_SUBJECT_CHARACTERS = 60
_SUBJECTS = ("file_path", "path", "dir_path", "url", "pattern", "query", "description", "id")


@frozen
class StatusLine:
    """Holds one line of the report. At depth 0 it is a heading."""

    words: Line
    row: Row | None = None
    depth: int = 1
    status: Status | None = None  # for a mark before it


def status_report(transcript: Transcript, canonical: Callable[[str], str]) -> list[StatusLine]:
    """Return the lines of the report. `canonical` gives our name for another agent's tool."""
    sections = {
        "Checks": list(_checks(transcript)),
        "Other failures not fixed": _latest(list(_unfixed(transcript, canonical))),
        "Jobs running": [
            StatusLine(
                [("", f"{job_id}  "), *_named(row.call, transcript)], row, status=Status.RUNNING
            )
            for row, job_id in transcript.standing.jobs.items()
        ],
        "Open todos": list(_todos(transcript)),
        "Cannot be undone": _latest(
            [
                StatusLine(
                    [*_named(row.call, transcript), ("class:warning", f"  {uncovered}")], row
                )
                for row in transcript.rows.values()
                if (uncovered := row.call.facts.uncovered)
            ]
        ),
    }
    report: list[StatusLine] = []
    for heading, lines in sections.items():
        none = [] if lines else [("class:muted", ": none")]
        report += [StatusLine([("class:heading", heading), *none], depth=0), *lines]
    return report


def _checks(transcript: Transcript) -> Iterator[StatusLine]:
    standing = transcript.standing
    outcomes = standing.outcomes()
    for tool in dict.fromkeys(run.check.tool for run in outcomes):
        for run in (run for run in outcomes if run.check.tool == tool):
            check, call = run.check, run.row.call
            tally = f"{tool}: {' · '.join(check.tally)}"
            status = Status.FAILED if check.failed else Status.SUCCEEDED
            words = [(run.outcome[0], tally), ("", "  "), *_named(call, transcript)]
            yield StatusLine(words, run.row, status=status)
            for each in check.failures[:_MOST_FAILURES]:
                age = "failed before" if each in call.repeated_failures else "new"
                what = "  ".join(filter(None, (each.place, each.name or each.message)))
                yield StatusLine([("", what), ("class:muted", f"  {age}")], run.row, 2)
            if check.failures and (more := check.failed - len(check.failures[:_MOST_FAILURES])) > 0:
                yield StatusLine([("class:muted", f"and {more:,} more")], run.row, 2)
        if passed := standing.last_passed.get(tool):
            yield from _changed_since(transcript, passed, standing.flipped_since_pass[tool])
        else:
            yield StatusLine([("class:muted", "it has not passed in this conversation")], depth=2)


def _changed_since(
    transcript: Transcript, passed: Row, flipped: set[Row | Revert]
) -> Iterator[StatusLine]:
    """Yield the files changed by later calls, by undoing or redoing earlier ones, or by reverts."""
    since = order(passed)
    rows = [row for row in transcript.changers if isinstance(row, Row) and order(row) > since]
    rows = [row for row in rows if standing_changes([row])]
    earlier = sorted((x for x in flipped if isinstance(x, Row) and order(x) <= since), key=order)
    restored = [c for r in earlier for c in r.call.facts.changes if c.path not in r.call.left_paths]
    inside = f"{transcript.workspace}/"
    reverted = (c for each in flipped if isinstance(each, Revert) for c in each.changes)
    changes = [*standing_changes(rows), *restored, *sorted(reverted, key=lambda c: c.path)]
    paths = list(dict.fromkeys(change.path.removeprefix(inside) for change in changes))
    if paths:
        words = f"{plural(len(paths), 'file')} changed since it last passed: "
        first = (rows or earlier or [passed])[0]
        yield StatusLine([("class:warning", words), ("", some_of(paths, 8))], first, 2)


def _unfixed(transcript: Transcript, canonical: Callable[[str], str]) -> Iterator[StatusLine]:
    """Yield the last failure of each command or file that no later call has succeeded with."""
    failed: dict[tuple[str, str], Row] = {}
    by_command: dict[str, list[tuple[str, str]]] = {}
    for row in transcript.rows.values():
        call = row.call
        if transcript.standing.repeats_a_job(call):
            continue
        name = canonical(call.name)
        key = "edit" if name in ("write", "multi_edit") else name, _subject(call)
        if call.facts.checks and command_of(call.arguments):  # it settles runs that were cut short
            for cut in by_command.pop(bare_command(call), ()):
                failed.pop(cut, None)
        if call.status is Status.SUCCEEDED or call.status.is_failure:
            failed.pop(key, None)
        if call.status.is_failure and not any(check.failed for check in call.facts.checks):
            failed[key] = row
            by_command.setdefault(bare_command(call), []).append(key)
    for row in failed.values():
        why = error_of(row.call) or last_output_line(row.call)
        words = [*_named(row.call, transcript), ("class:error", f"  {why[:200]}".rstrip())]
        yield StatusLine(words, row, status=row.call.status)


def _todos(transcript: Transcript) -> Iterator[StatusLine]:
    row = transcript.todo_list
    for todo in todos_of(row.call) if row else ():
        if todo.is_open:
            state = ("class:accent", "  in progress" * (todo.status == "in_progress"))
            yield StatusLine([("", todo.text[:500]), state], row, status=Status.PENDING)


def _latest(lines: Sequence[StatusLine]) -> list[StatusLine]:
    earlier = len(lines) - _MOST_ENTRIES
    note = [StatusLine([("class:muted", f"{earlier:,} earlier")])] if earlier > 0 else []
    return [*note, *lines[-_MOST_ENTRIES:]]


def _subject(call: Call) -> str:
    named = (call.arguments[name] for name in _SUBJECTS if call.arguments.get(name))
    return command_of(call.arguments) or str(next(named, ""))


def _named(call: Call, transcript: Transcript) -> Line:
    subject = _subject(call)[:1000]
    if workspace := transcript.workspace:
        subject = subject.removeprefix(f"cd {workspace} && ").removeprefix(f"{workspace}/")
    subject = " ".join(subject.split())
    if len(subject) > _SUBJECT_CHARACTERS:
        subject = f"{subject[: _SUBJECT_CHARACTERS - 1]}…"
    return [("class:muted", f"{'$' if command_of(call.arguments) else call.name} "), ("", subject)]
