"""A workspace's snapshots while agentrepl runs: whether they are on, and what they do not reach."""

import contextlib
import errno
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from agentrepl.calls import FileChange, FileState
from agentrepl.changes import retention, states
from agentrepl.changes.comparing import gap_at, gaps_within
from agentrepl.changes.coverage import Gap
from agentrepl.changes.objects import Objects
from agentrepl.changes.scanning import Entry, Scanner, TooBig
from agentrepl.folders import data_folder, state_folder
from agentrepl.tools.paths import valid_text
from agentrepl.tools.workspace import Workspace
from agentrepl.words import os_cause


class _Stopped(Exception):
    pass


class Snapshots:
    """It blocks. `earlier` are the changes of a resumed conversation, whose states must stay."""

    def __init__(
        self, workspace: Workspace, objects: Objects, earlier: Iterable[FileChange] = ()
    ) -> None:
        self.notices: dict[str, str] = {}  # by topic
        self._workspace = workspace
        self._objects = objects
        self._earlier = earlier
        self._scanner = Scanner(workspace.root, objects, (data_folder(), state_folder()))
        self._lease: retention.Lease | None = None
        self._holding = threading.Lock()
        self._is_stopped = False

    @property
    def latest(self) -> Entry | None:
        return self._scanner.latest

    @property
    def is_off(self) -> bool:
        return "off" in self.notices

    def take(self, *, follows_command: bool = False) -> Entry | None:
        """None if snapshots are off. For one thread at a time."""
        self._hold()
        if self._workspace.resolve("~").is_relative_to(self._workspace.root):
            self.turn_off("the workspace is, or holds, your home folder", "Start in a project.")
        try:
            if not self.is_off:
                return self._scanner.snapshot(self._checkpoint, follows_command=follows_command)
        except TooBig as error:
            self.turn_off(f"the workspace {error}", "Add the bulk to .gitignore, and start again.")
        except _Stopped:
            pass
        finally:
            if self._scanner.refusal:
                self.note_refusal(self._scanner.refusal)
        return None

    def state_of(self, path: Path) -> FileState | None:
        """Of one file, whether or not snapshots are off. Raises `OSError`."""
        self._hold()
        return states.state_of(path, self._objects)

    def prune(self) -> None:
        if self._lease and self._objects.folder.parent == retention.snapshots_folder():
            with contextlib.suppress(_Stopped):
                retention.prune_if_due(self._checkpoint)

    def turn_off(self, cause: str, advice: str = "") -> None:
        self._scanner.latest = None
        text = f"Commands cannot be undone here, but file edits can. Snapshots are off: {cause}."
        self.notices.setdefault("off", f"{text} {advice}".rstrip())

    def note_refusal(self, error: OSError) -> None:
        """Only where it is the store's, and not that of the file that was to be read."""
        folder = self._objects.folder
        place = Path(error.filename or folder)
        is_ours = place.is_relative_to(folder) or folder.is_relative_to(place)
        if is_ours and error.errno != errno.EISDIR:
            self.notices["store"] = (
                f"Some changes cannot be undone, because no snapshot can be saved in {folder}: "
                f"{os_cause(error)}."
            )

    def stop(self) -> None:
        self._is_stopped = True

    def close(self) -> None:
        self._scanner.close()
        if lease := self._lease:
            self._lease = None
            lease.release()

    def beyond_undo(self, writes: Sequence[Path], deletes: Sequence[Path]) -> dict[Path, str]:
        """Beforehand: those of a command's paths that undo could not restore, each with why."""
        found: dict[Path, str] = {}
        for path in filter(self._workspace.contains, (*writes, *deletes)):
            name = self._workspace.display(path)
            if around := self._gap_at(name):
                found[path] = f"is {around.value}"
            elif path in deletes and (inner := next(self._gaps_within(name), None)):
                found[path] = f"holds {valid_text(inner[0])} ({inner[1].value})"
        return found

    def gaps_among(self, writes: Sequence[Path], deletes: Sequence[Path]) -> dict[str, Gap]:
        """Afterwards: those of its paths where no snapshot would have shown a change."""
        found: dict[str, Gap] = {}
        for path in (*writes, *deletes):
            name = self._workspace.display(path)
            if not self._workspace.contains(path):
                if not path.is_relative_to("/dev"):
                    found[name] = Gap.OUTSIDE
            elif self.latest and (around := gap_at(self.latest, name)) and around[0][-1] == "/":
                found[around[0]] = around[1]
        return found

    def _hold(self) -> None:
        """Keep retention away from all that this run puts in the store."""
        with self._holding, contextlib.suppress(OSError):  # then nothing can be put there either
            if self._lease is None and not self._is_stopped:
                self._lease = retention.Lease(self._objects)
                for change in self._earlier:
                    for state in filter(None, (change.before, change.after)):
                        self._objects.keep(state.blob)

    def _gap_at(self, name: str) -> Gap | None:
        around = self.latest and gap_at(self.latest, name)
        is_there = os.path.lexists(self._workspace.root / name)
        return around[1] if around and is_there and around[1] is not Gap.OURS else None

    def _gaps_within(self, name: str) -> Iterator[tuple[str, Gap]]:
        gaps = gaps_within(self.latest, name) if self.latest else ()
        return ((path, gap) for path, gap in gaps if gap.is_worth_telling(path))

    def _checkpoint(self) -> None:
        if self._is_stopped:
            raise _Stopped
