"""Folds events into the calls' changes, undos and redos, in the order in which they happened."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from attrs import Factory, define, evolve, field, frozen

from agentrepl.core.calls import MERGE_WORKTREE, Facts, FileChange, FileState
from agentrepl.core.events import (
    CallAmended,
    CallFinished,
    ConversationStarted,
    Event,
    FilesRestored,
    SnapshotSaved,
    UserRan,
)
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.undo_plans import Direction


@frozen(eq=False)
class LedgerEntry:
    """Records one call or, with a `direction`, one undo, redo or revert. `place` is its index."""

    place: int
    call_ids: tuple[str, ...]
    changes: tuple[FileChange, ...]
    direction: Direction | None = None
    uncovered: str = ""
    folder: str = ""  # the workspace at the time, from which the paths start
    left: frozenset[tuple[str, str]] = frozenset()  # what an undo left, by call and path
    earlier: Mapping[str, tuple[int, ...]] = Factory(dict)  # the places of each call's other undos
    _by_path: dict[str, FileChange] = field(init=False)

    @_by_path.default
    def _index(self) -> dict[str, FileChange]:
        return {change.path: change for change in self.changes}

    def change_of(self, path: str) -> FileChange | None:
        return self._by_path.get(path)


@define
class Ledger:
    """Holds what each call changed, and which of those changes are undone now."""

    steps: list[LedgerEntry] = Factory(list)
    calls: dict[str, LedgerEntry] = Factory(dict)  # oldest first
    undone: dict[str, LedgerEntry] = Factory(dict)  # the undo of each call that is undone now
    reverts: list[LedgerEntry] = Factory(list)  # and rewinds, that have not been put back
    folder: str = ""  # where calls run now
    merges: set[str] = Factory(set)  # these calls repeat a worktree's changes in the main checkout

    @property
    def last_undone(self) -> tuple[str, ...]:
        last = max(self.undone.values(), key=lambda undo: undo.place, default=None)
        return tuple(call_id for call_id, undo in self.undone.items() if undo is last)

    @property
    def last_revert(self) -> LedgerEntry | None:
        """Return the last revert, if that and not an undo is what a redo would put back."""
        last = max([*self.undone.values(), *self.reverts], key=lambda s: s.place, default=None)
        return last if last and not last.call_ids else None

    def standing(self, call: LedgerEntry) -> tuple[FileChange, ...]:
        """Return those changes of a call that no undo has taken back."""
        [call_id] = call.call_ids
        undo = self.undone.get(call_id)
        return tuple(c for c in call.changes if not undo or (call_id, c.path) in undo.left)

    def undos_of(self, call_id: str) -> list[LedgerEntry]:
        """Return the undos that hold for a call, oldest first.

        There are several if a later undo took what an earlier one had left.
        """
        last = self.undone.get(call_id)
        return [*(self.steps[place] for place in last.earlier[call_id]), last] if last else []

    def origins(self, path: str, now: FileState | None) -> set[str]:
        """Return the blobs from which calls and undos alone have led to a file's present state.

        Among them "" stands for no file. An edit by anyone else ends the search.
        """
        found: set[str] = set()
        for step in reversed(self.steps):
            if (change := step.change_of(path)) is None:
                continue
            if change.is_uncertain or not change.is_kept or change.after != now:
                break
            now = change.before
            if now or step.direction is None:  # what an undo brought back is no call's creation
                found.add(now.blob if now else "")
        return found

    def copy(self) -> "Ledger":
        lists = list(self.steps), dict(self.calls), dict(self.undone), list(self.reverts)
        return Ledger(*lists, merges=set(self.merges))

    def seen_from(self, workspace: Workspace) -> "Ledger":
        """Return the ledger with each path leading from this workspace to where its call ran.

        A folder that is gone is taken to have become this one, as when a project is renamed.
        """
        folders = {step.folder for step in self.steps if step.changes} - {"", str(workspace.root)}
        places = _places(folders, workspace.root)
        if not places:
            return self

        def moved(step: LedgerEntry) -> LedgerEntry:
            place = places.get(step.folder, workspace.root)
            changes = (evolve(c, path=workspace.display(place / c.path)) for c in step.changes)
            left = frozenset((each, workspace.display(place / path)) for each, path in step.left)
            return evolve(step, changes=tuple(changes), folder=str(workspace.root), left=left)

        steps = list(map(moved, self.steps))
        return Ledger(
            steps,
            {call_id: steps[step.place] for call_id, step in self.calls.items()},
            {call_id: steps[step.place] for call_id, step in self.undone.items()},
            [steps[step.place] for step in self.reverts],
            merges=self.merges,
        )

    def apply(self, event: Event) -> None:
        match event:
            case ConversationStarted(workspace=folder) | SnapshotSaved(folder=folder):
                self.folder = folder
            case UserRan() if event.tool == MERGE_WORKTREE:
                self.merges.add(event.call_id)
            case CallFinished() | CallAmended():
                self._add_call(event.call_id, event.result.facts)
            case FilesRestored() if event.direction in list(Direction):
                self._add_restoring(event, Direction(event.direction))

    def _add_restoring(self, event: FilesRestored, direction: Direction) -> None:
        undos = {call_id: self.undos_of(call_id) for call_id in event.call_ids}
        step = LedgerEntry(
            len(self.steps),
            event.call_ids,
            event.changes,
            direction,
            folder=event.folder or self.folder,
            left=frozenset(event.left),
            earlier={each: tuple(undo.place for undo in undos[each]) for each in undos},
        )
        self.steps.append(step)
        if direction in (Direction.REVERT, Direction.REWIND):
            self.reverts.append(step)
        elif not event.call_ids:
            del self.reverts[-1:]
        for call_id, earlier in undos.items():
            self.undone.pop(call_id, None)
            if holding := [step] if direction is Direction.UNDO else earlier[:-1]:
                self.undone[call_id] = holding[-1]

    def _add_call(self, call_id: str, facts: Facts) -> None:
        """Add a call in the place where it finished, though its changes may come later."""
        changes = tuple(c for c in facts.changes if c.before != c.after or not c.is_kept)
        first = self.calls.get(call_id)
        place, folder = (first.place, first.folder) if first else (len(self.steps), self.folder)
        self.calls[call_id] = LedgerEntry(place, (call_id,), changes, None, facts.uncovered, folder)
        self.steps[place : place + 1] = [self.calls[call_id]]


def _places(folders: Iterable[str], root: Path) -> dict[str, Path]:
    """Return where each folder is now. Those inside a renamed one have moved with it."""
    places: dict[str, Path] = {}
    gone: list[Path] = []
    for folder in sorted(folders):
        path = Path(folder)
        if os.path.isdir(folder):
            places[folder] = path
        elif outer := next((each for each in gone if path.is_relative_to(each)), None):
            places[folder] = root / path.relative_to(outer)
        else:
            gone.append(path)
            places[folder] = root
    return places
