"""Writes a plan to all of its files or to none, with a journal to roll back by after a crash."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import asdict

from agentrepl.core.calls import FileChange, FileState
from agentrepl.core.fs import atomic
from agentrepl.core.fs.locks import lock
from agentrepl.core.humanize import os_cause
from agentrepl.core.json_data import is_newer
from agentrepl.core.undo_plans import BlobMissing, CannotUndo, CutShort, Direction, Plan, explained
from agentrepl.undo import states
from agentrepl.undo.files import WorkingTree

_VERSION = 1
_COMPARED_BYTES = 1 << 16


def apply(plan: Plan, files: WorkingTree) -> None:
    """Write a plan's changes. It blocks, and raises `CannotUndo`."""
    verb = plan.direction
    for change in plan.changes:
        with explained(verb, change.path):
            if files.state(change.path) != change.before:
                raise CannotUndo(f"Cannot {verb} {change.path}: it has just changed. Try again.")
            if change.after:
                files.objects.check(change.after.blob)
    created = [change.path for change in plan.changes if change.before is None]
    needed = {parent for path in created for parent in files.parents(path)}
    new_folders = sorted(each for each in needed if not files.is_folder(each))
    with explained(verb, "without a journal"), _journal(plan, new_folders, files) as journal:
        try:
            _write_all(plan, files)
        except CannotUndo as error:
            try:
                left = _roll_back(plan.changes, new_folders, files)
            except (OSError, BlobMissing):
                later = (
                    "Some files have changed. They are put back when agentrepl next starts here."
                )
                raise CutShort(f"{error} {later}") from error
            said = _keep_copies(left, files, journal) or "Nothing was changed."
            journal.unlink()
            raise (CutShort if left else CannotUndo)(f"{error} {said}") from error
        journal.unlink()


def recover(files: WorkingTree) -> list[str]:
    """Roll back what a crash left half done in this workspace, and return the notices."""
    notices = []
    for journal in sorted(_folder(files).glob("*.json")):
        try:
            notices += _recover(journal, files)
        except (FileNotFoundError, BlockingIOError):
            continue  # its owner is alive
        except (OSError, BlobMissing, ValueError, KeyError, TypeError) as error:
            why = os_cause(error) if isinstance(error, OSError) else "its record cannot be used"
            notices.append(
                f"An undo was cut short, and could not be rolled back: {why}. "
                f"Check the files named in {journal}, then delete it."
            )
    return notices


def _folder(files: WorkingTree) -> Path:
    return files.objects.folder / "journals"


@contextlib.contextmanager
def _journal(plan: Plan, new_folders: list[str], files: WorkingTree) -> Iterator[Path]:
    """Write a journal, which appears whole and is locked for as long as its writer lives."""
    record = {
        "version": _VERSION,
        "workspace": str(files.workspace.root),
        "direction": plan.direction.value,
        "new_folders": new_folders,
        "files": [
            {
                "path": c.path,
                "before": c.before and asdict(c.before),
                "after": c.after and asdict(c.after),
            }
            for c in plan.changes
        ],
    }
    files.objects.prepare()
    _folder(files).mkdir(mode=0o700, exist_ok=True)
    path = _folder(files) / f"{os.urandom(8).hex()}.json"
    data = json.dumps(record).encode()
    with atomic.write_locked(path, data, temporary_name=f"{path.stem}.new", sync=True):
        yield path


def _in_order(changes: Sequence[FileChange]) -> list[FileChange]:
    """Put deletions first, to make way where a file and a folder change places."""
    return sorted(changes, key=lambda change: change.after is not None)


def _write_all(plan: Plan, files: WorkingTree) -> None:
    for change in _in_order(plan.changes):
        with explained(plan.direction, change.path):
            files.replace(change.path, change.before, change.after)
    removed = [change.path for change in plan.changes if change.after is None]
    parents = {parent for path in removed for parent in files.parents(path)}
    files.remove_empty(
        sorted(p for p in parents if files.workspace.contains(files.place(p).parent))
    )


def _roll_back(
    changes: Sequence[FileChange], new_folders: list[str], files: WorkingTree
) -> list[FileChange]:
    """Put the files back, and return the changes to those that someone else has edited."""
    left = []
    for change in reversed(_in_order(changes)):  # so that a full disk has room at each step
        now = files.state(change.path)
        is_blocked = now is None and (
            files.false_parent(change.path) or any(files.inside(change.path))
        )
        if not _is_either(now, change) or (is_blocked and change.before):
            left.append(change)
            continue
        files.replace(change.path, now, change.before)
    files.remove_empty(new_folders)
    return left


def _is_either(now: FileState | None, change: FileChange) -> bool:
    before, after = change.before, change.after
    is_half_way = before and after and now == FileState(after.blob, before.mode)
    return now in (before, after) or bool(is_half_way)


def _keep_copies(left: Sequence[FileChange], files: WorkingTree, journal: Path) -> str:
    """Copy out what the files left alone held before, and return a sentence that says so.

    What looks like an edit may be a write in place that was cut short.
    """
    if not left:
        return ""
    said = f"Left alone, as edited since: {', '.join(change.path for change in left)}."
    folder = journal.with_suffix("")
    for number, change in enumerate(left, 1):
        if change.before:
            folder.mkdir(mode=0o700, exist_ok=True)
            copy = folder / f"{number}-{Path(change.path).name[-50:]}"
            with copy.open("wb") as file:
                file.writelines(files.objects.pieces(change.before.blob))
    return f"{said} Earlier copies are in {folder}." if folder.exists() else said


def _recover(journal: Path, files: WorkingTree) -> list[str]:
    with journal.open() as file:
        lock(file, timeout_seconds=0)
        record = json.load(file)
        if is_newer(record, _VERSION):
            return [
                f"{journal} holds an unfinished undo by a newer agentrepl. Run that to mend it."
            ]
        if record["workspace"] != str(files.workspace.root) or not journal.exists():
            return []
        direction = Direction(record["direction"])
        changes = [
            states.outline(each["path"], _state(each["before"]), _state(each["after"]))
            for each in record["files"]
        ]
        _remove_temporaries(changes, files)
        left = _keep_copies(_roll_back(changes, record["new_folders"], files), files, journal)
        journal.unlink()
    return [f"Your last {direction} here was cut short, and has been rolled back. {left}".strip()]


def _state(fields: dict[str, str] | None) -> FileState | None:
    return FileState(fields["blob"], int(fields["mode"])) if fields else None


def _remove_temporaries(changes: Sequence[FileChange], files: WorkingTree) -> None:
    """Remove each temporary file that holds the start of what was being written beside it."""
    by_folder: dict[Path, list[FileChange]] = {}
    for change in changes:
        if not files.false_parent(change.path):
            by_folder.setdefault(files.place(change.path).parent, []).append(change)
    for folder, beside in by_folder.items():
        sides = [side for change in beside for side in (change.before, change.after) if side]
        for path in folder.glob(".agentrepl-*"):
            with contextlib.suppress(OSError):
                if atomic.TEMPORARY_NAME.fullmatch(path.name) and _starts_one_of(
                    path, sides, files
                ):
                    path.unlink()


def _starts_one_of(path: Path, sides: Sequence[FileState], files: WorkingTree) -> bool:
    start = states.read(path, _COMPARED_BYTES)
    firsts = (next(files.objects.pieces(side.blob), b"") for side in sides)
    return start is not None and any(first.startswith(start) for first in firsts)
