"""This module follows where a conversation stands: its checks, its jobs and the present turn."""

import re
from collections.abc import Iterable, Sequence

from attrs import Factory, define, evolve

from agentrepl.core.calls import (
    MERGE_WORKTREE,
    Call,
    CallHunks,
    Check,
    CheckFailure,
    FileChange,
    Status,
    command_of,
)
from agentrepl.core.events import FilesRestored
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import duration, plural
from agentrepl.core.regex import lazy_regex
from agentrepl.view.text.fragments import Fragment, Line
from agentrepl.view.transcript.items import Item, Prose, Row, TurnSummary, order, with_nested
from agentrepl.view.transcript.net_changes import MadeChange, net_changes, without_reverted
from agentrepl.view.transcript.renames import join_renames

_KEPT_RUNS = 50
_COMMAND_CHARACTERS = 1000
_PLUMBING = lazy_regex(r"(?<!\|)\|(?!\|)[^;&\n]*|\d?>>?\s*\S+")
_NARROWS = lazy_regex(r"[^-\d]|-k.|-run=|--(?:testNamePattern|deselect|ignore|lib|doc)\b")
_STOPS_EARLY = lazy_regex(r" -\w*[xf]\w*\b|maxfail|failfast|bail")
_PROGRAMS = {"cargo test": "test", "go test": "test", "ruff": "check"}  # the word before targets
_EVERYTHING = {".", "./...", "run", "discover"}


@frozen
class CheckRun:
    """Holds one run of a check. `command` is without the pipes and redirections of its output."""

    check: Check
    row: Row
    command: str

    @property
    def outcome(self) -> Fragment:
        check = self.check
        if not check.failed:
            return "class:success", f"{check.tool}: {check.tally[0]}"
        words = check.tally[0].replace("failed", "failing")
        return "class:error", f"{check.tool}: {words}"

    def covers(self, earlier: "CheckRun") -> bool:
        """Return whether this run checked all that an earlier one did, so that it replaces it."""
        if self.check.tool != earlier.check.tool:
            return False
        if self.command == earlier.command:
            return True
        own, theirs = self._targets(), earlier._targets()
        is_as_large = _size(self.check) >= _size(earlier.check)
        if own is None:  # behind `make` or a script, only the number of tests tells
            return is_as_large
        if not theirs and _size(earlier.check) and not _STOPS_EARLY.search(earlier.command):
            return is_as_large or not own
        return not own or (bool(theirs) and all(each.startswith(own) for each in theirs or ()))

    def _targets(self) -> tuple[str, ...] | None:
        """Return the words that narrow the run, or None if the command does not name the tool."""
        tool = self.check.tool
        named = re.search(rf"\b{tool.partition(' ')[0]}\b(?![./])([^;&|\n]*)", self.command)
        if named is None:
            return None
        folders = re.findall(r"\bcd +([^\s;&/]\S*)", self.command[: named.start()])
        ignored = {*_EVERYTHING, _PROGRAMS.get(tool)}
        words = [w for w in named[1].split() if w not in ignored and _NARROWS.match(w)]
        return tuple("/".join([*folders, word]) for word in words) or tuple(folders[-1:])


@define(eq=False)
class Revert:
    """Holds what a revert of a hunk or a file did, or a rewind. It belongs to no row."""

    changes: Sequence[FileChange]
    hunks: Sequence[CallHunks]  # that it took back
    time: float


@define
class _Turn:
    first_index: int
    started_at: float
    cost_before_usd: float


@define(eq=False)
class _SummaryInputs:
    """Holds what a turn's summary is made from, so that it can follow an undo or a job's end."""

    rows: set[Row]
    outcomes: list[Line]
    jobs: list[Row]  # that were running at the turn's end
    figures: list[Line]
    item: TurnSummary

    def write(self) -> None:
        made = own_changes(self.rows)
        changes = net_changes(made)
        calls = (row.call for row in self.rows if row.call.is_undone)
        is_undone = any(len(call.left_paths) < len(call.facts.changes) for call in calls)
        is_reverted = any(row.call.reverted for row in self.rows)
        taken_back = "undone" if is_undone else "reverted" * is_reverted
        running = sum(row.call.facts.awaits_job for row in self.jobs)
        notes: list[Line] = [
            change_totals(changes),
            [("", f"{'the rest' if changes else 'changes'} {taken_back}")] if taken_back else (),
            [("", "no net change")] if made and not (changes or taken_back) else (),
            *self.outcomes,
            [("class:accent", f"{plural(running, 'job')} running")] if running else (),
            *self.figures,
        ]
        self.item.rewrite([note for note in notes if note], has_changes=bool(changes))


@define
class Standing:
    """Folds finished calls into the runs of checks that still count, and the jobs that run."""

    runs: list[CheckRun] = Factory(list)  # oldest first, and none that a later one covers
    last_passed: dict[str, Row] = Factory(dict)  # by tool
    flipped_since_pass: dict[str, set[Row | Revert]] = Factory(dict)  # by tool; see `flip`
    jobs: dict[Row, str] = Factory(dict)  # their ids, by the rows that started them
    revert_count: int = 0  # with rewinds and redos; it only grows
    _followed: set[str] = Factory(set)  # every job that has been in `jobs`
    _ended_jobs: list[Row] = Factory(list)  # they count in the turn that they end in, or wake
    _summaries: dict[Row, list[_SummaryInputs]] = Factory(dict)  # by each row that they depend on
    _reverts: list[Revert] = Factory(list)  # that have not been put back
    _turn: _Turn | None = None

    def take(self, row: Row, call: Call) -> Call:
        """Count a call that has ended, and return it with the failures that are not new."""
        facts = call.facts
        if facts.awaits_job:
            self.jobs[row] = facts.job_id or ""
            self._followed.add(facts.job_id or "")
        elif self.jobs.pop(row, None) is not None:
            self._ended_jobs.append(row)
        if self.repeats_a_job(call):
            return call
        if not (facts.checks or self.runs) or facts.checks == row.call.facts.checks != ():
            return call
        command = bare_command(call)
        repeated = frozenset(each for check in facts.checks for each in self._repeated(check))
        for check in (*self._silent_passes(call, command), *facts.checks):
            self._add(CheckRun(check, row, command))
        return evolve(call, repeated_failures=repeated) if repeated else call

    def flip(self, change: Row | Revert) -> None:
        """Note that a change was taken back or put back. Both leave it as the checks saw it."""
        for flipped in self.flipped_since_pass.values():
            flipped ^= {change}

    def take_revert(self, event: FilesRestored) -> Revert:
        """Count a revert, a rewind, or the redo of the last of those, and return which it is."""
        self.revert_count += 1
        revert = Revert(event.changes, event.reverted, event.time)
        if event.direction != "redo":
            self._reverts.append(revert)
        elif self._reverts:
            revert = self._reverts.pop()
        if event.direction != "rewind":  # which takes back only calls that came after every check
            self.flip(revert)
        return revert

    def reverted_hunks(self, call_id: str) -> dict[str, dict[int, float]]:
        """Return by path and index the hunks of a call that are reverted now, each with when."""
        by_path: dict[str, dict[int, float]] = {}
        for revert in reversed(self._reverts):
            for hunks in (each for each in revert.hunks if each.call_id == call_id):
                by_path.setdefault(hunks.path, {}).update(dict.fromkeys(hunks.indexes, revert.time))
        return by_path

    def repeats_a_job(self, call: Call) -> bool:
        """Tell whether a call reports on a job, whose outcome counts on the job's own row."""
        return call.facts.job_id in self._followed and not command_of(call.arguments)

    def outcomes(self) -> list[CheckRun]:
        """Return each check's latest run, and any failed one that no later run has covered."""
        latest = {run.check.tool: run for run in self.runs}
        return [run for run in self.runs if run.check.failed or run is latest[run.check.tool]]

    def begin_turn(
        self, first_index: int, time: float, cost_usd: float | None, *, is_prompted: bool = False
    ) -> None:
        if is_prompted and self._turn is None:
            self._ended_jobs.clear()
        self._turn = self._turn or _Turn(first_index, time, cost_usd or 0.0)

    def end_turn(self, items: Sequence[Item], cost_usd: float | None) -> TurnSummary | None:
        """Return the summary of the turn, if it changed files or ran checks."""
        turn, self._turn = self._turn, None
        if turn is None:
            return None
        rows = {item for item in with_nested(items[turn.first_index :]) if isinstance(item, Row)}
        rows, self._ended_jobs = rows.union(self._ended_jobs).difference(self.jobs), []
        tools = {run.check.tool for run in self.runs if run.row in rows}
        if not tools and not own_changes(rows):
            return None
        # One outcome for each tool: a failure that stands outweighs a narrower run that passed.
        ranked = sorted(self.outcomes(), key=lambda run: run.check.failed)
        worst = {run.check.tool: run for run in ranked if run.check.tool in tools}
        # An imported or a recovered turn is closed long after its last work.
        times = [item.time for item in items[turn.first_index :] if isinstance(item, Prose)]
        ended_at = max([*times, *(row.call.finished_at or 0 for row in rows)])
        seconds, spent = ended_at - turn.started_at, (cost_usd or 0.0) - turn.cost_before_usd
        figures: list[Line] = [
            [("", duration(seconds))] if turn.started_at and seconds >= 1 else (),
            [("", f"${spent:,.2f}")] if spent >= 0.005 else (),
        ]
        outcomes: list[Line] = [[run.outcome] for run in reversed(worst.values())]
        outermost = sorted((row for row in rows if row.parent not in rows), key=order)
        rows = {row for row in rows if row.call.facts.changes or row.call.facts.awaits_snapshot}
        inputs = _SummaryInputs(
            rows, outcomes, list(self.jobs), figures, TurnSummary("", rows=outermost)
        )
        for row in (*rows, *self.jobs):
            self._summaries.setdefault(row, []).append(inputs)
        inputs.write()
        return inputs.item

    def rewrite_summaries(self, rows: Iterable[Row]) -> None:
        """Bring up to date the summaries that count these rows, which have changed since."""
        for inputs in {each for row in rows for each in self._summaries.get(row, ())}:
            inputs.write()

    def _add(self, run: CheckRun) -> None:
        kept = [each for each in self.runs if not run.covers(each)]
        if len(kept) >= _KEPT_RUNS:
            kept.remove(min(kept, key=lambda each: bool(each.check.failed)))
        self.runs = [*kept, run]
        tool = run.check.tool
        if not any(each.check.failed for each in self.runs if each.check.tool == tool):
            self.last_passed[tool] = run.row
            self.flipped_since_pass[tool] = set()

    def _repeated(self, check: Check) -> list[CheckFailure]:
        earlier = (run.check for run in self.runs if run.check.tool == check.tool)
        known = {_identity(each, failure) for each in earlier for failure in each.failures}
        return [failure for failure in check.failures if _identity(check, failure) in known]

    def _silent_passes(self, call: Call, command: str) -> list[Check]:
        """Return a pass for each compiler that this same command ran before, and that is silent."""
        facts = call.facts
        if call.status is not Status.SUCCEEDED or facts.job_running or not command:
            return []
        if call.is_outcome_unknown:
            return []
        # In another agent's log, which has no permits, a pipeline's status is its last stage's.
        if call.permit is None and "|" in command_of(call.arguments)[:_COMMAND_CHARACTERS]:
            return []
        heard = {check.tool for check in facts.checks}
        return [
            Check(run.check.tool, is_static=True)
            for run in self.runs
            if run.command == command and run.check.tool in {"tsc", "compiler"} - heard
        ]


def bare_command(call: Call) -> str:
    """Return the command that a call ran, without the pipes and redirections of its output."""
    return _PLUMBING.sub("", command_of(call.arguments)[:_COMMAND_CHARACTERS]).strip()


def standing_changes(rows: Iterable[Row]) -> list[FileChange]:
    """Return the changes of these calls that are neither undone nor reverted, oldest first.

    A merge is left out, as it repeats changes in another checkout.
    """
    own = (row for row in rows if row.call.facts.changes and row.call.name != MERGE_WORKTREE)
    in_order = sorted(own, key=lambda row: (row.call.finished_at or 0, row.number))
    return without_reverted(
        MadeChange(change, call.finished_at or 0, call.reverted.get(change.path))
        for call in (row.call for row in in_order)
        for change in call.facts.changes
        if not call.is_undone or change.path in call.left_paths
    )


def own_changes(rows: Iterable[Row]) -> list[FileChange]:
    """Return the standing changes of these calls, less those that may be another's work."""
    return [change for change in standing_changes(rows) if not change.is_uncertain]


def change_totals(changes: Sequence[FileChange]) -> Line:
    """Return `3 files +40 −2`, or nothing for no changes."""
    if not changes:
        return ()
    changes = join_renames(changes)
    files = plural(len({change.path for change in changes}), "file")
    added, removed = sum(c.added for c in changes), sum(c.removed for c in changes)
    counts = [("", " "), ("class:added", f"+{added}"), ("", " "), ("class:removed", f"−{removed}")]
    return [("", files), *(counts if added or removed else ())]


def _identity(check: Check, failure: CheckFailure) -> tuple[str, ...]:
    """Return what makes two failures the same. Lines move, and a test's message may vary."""
    if check.is_static:
        return failure.path, failure.name, failure.message
    # Output that was cut may not say where a test is, but for these tools its name is enough.
    return (failure.name,) if check.tool == "cargo test" else (failure.path, failure.name)


def _size(check: Check) -> int:
    return 0 if check.is_static else (check.passed or 0) + check.failed + check.skipped
