"""The changes that calls made, and their undos and redos, in the order in which they happened."""

from attrs import Factory, define, field, frozen

from agentrepl.calls import Facts, FileChange
from agentrepl.changes.plan import Direction
from agentrepl.events import CallAmended, CallFinished, Event, FilesRestored


def is_kept(change: FileChange) -> bool:
    return change.before is not None or change.after is not None


@frozen(eq=False)
class Step:
    """One call, or with a `direction` one undo, redo or revert. `place` is its index."""

    place: int
    call_ids: tuple[str, ...]
    changes: tuple[FileChange, ...]
    direction: Direction | None = None
    uncovered: str = ""
    _by_path: dict[str, FileChange] = field(init=False)

    @_by_path.default
    def _index(self) -> dict[str, FileChange]:
        return {change.path: change for change in self.changes}

    def change_of(self, path: str) -> FileChange | None:
        return self._by_path.get(path)


@define
class Ledger:
    steps: list[Step] = Factory(list)
    calls: dict[str, Step] = Factory(dict)  # oldest first
    undone: dict[str, Step] = Factory(dict)  # the undo of each call that is undone now
    reverts: list[Step] = Factory(list)  # those that have not been put back

    @property
    def last_undone(self) -> tuple[str, ...]:
        last = max(self.undone.values(), key=lambda undo: undo.place, default=None)
        return tuple(call_id for call_id, undo in self.undone.items() if undo is last)

    @property
    def last_revert(self) -> Step | None:
        """If that, and not an undo, is what a redo would put back."""
        last = max([*self.undone.values(), *self.reverts], key=lambda s: s.place, default=None)
        return last if last and not last.call_ids else None

    def copy(self) -> "Ledger":
        return Ledger(list(self.steps), dict(self.calls), dict(self.undone), list(self.reverts))

    def apply(self, event: Event) -> None:
        match event:
            case CallFinished() | CallAmended():
                self._add_call(event.call_id, event.result.facts)
            case FilesRestored() if event.direction in list(Direction):
                direction = Direction(event.direction)
                step = Step(len(self.steps), event.call_ids, event.changes, direction)
                self.steps.append(step)
                if direction is Direction.REVERT:
                    self.reverts.append(step)
                elif not event.call_ids:
                    del self.reverts[-1:]
                for call_id in event.call_ids:
                    self.undone.pop(call_id, None)
                    if direction is Direction.UNDO:
                        self.undone[call_id] = step

    def _add_call(self, call_id: str, facts: Facts) -> None:
        """It takes its place when it finishes, though its changes may be known only later."""
        changes = tuple(c for c in facts.changes if c.before != c.after or not is_kept(c))
        place = self.calls[call_id].place if call_id in self.calls else len(self.steps)
        self.calls[call_id] = Step(place, (call_id,), changes, uncovered=facts.uncovered)
        self.steps[place : place + 1] = [self.calls[call_id]]
