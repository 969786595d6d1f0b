"""Defines a preview: what a command printed and changed in a throw-away copy of the workspace."""

from collections.abc import Callable, Sequence
from typing import Protocol

from attrs import field

from agentrepl.core.calls import FileChange, LiveOutput
from agentrepl.core.frozen import frozen

NO_OUTPUT = LiveOutput("", 0)


@frozen
class PreviewedChange:
    """Describes what would happen to one file or link, or to a folder, whose path ends in `/`.

    The states in `change` have their modes. A `blob` is git's name for the bytes, or is empty.
    """

    change: FileChange
    size_bytes: int = 0  # afterwards, or else before
    link_target: str = field(default="", kw_only=True)
    renamed_from: str = field(default="", kw_only=True)
    # The ignored file or folder, or the `.git/`, that it counts under.
    group: str = field(default="", kw_only=True)


@frozen(kw_only=True)
class Preview:
    """Holds the outcome of a preview. It is shown to the user, and is never stored or sent."""

    output: LiveOutput = NO_OUTPUT
    exit_code: int | None = None  # None if it did not run to its end
    stop: str = ""  # why it did not: "stopped after 30s"
    changes: tuple[PreviewedChange, ...] = ()
    caveats: tuple[str, ...] = ()  # why the real run may differ: "it wanted the network"

    def differences(self, real: Sequence[FileChange], *, is_whole: bool) -> list[str]:
        """Return the paths that the real run changed otherwise.

        Folders, ignored files and git's own are left out, since undo does not follow them all.
        Unless the list of `real` changes `is_whole`, a file that it lacks is no difference.
        """
        grouped = {each.change.path for each in self.changes if each.group}
        expected: dict[str, FileChange | None] = {}  # None for a file that is gone
        for each in self.changes:
            if each.renamed_from:
                expected[each.renamed_from] = None
            if not each.group and not each.change.path.endswith("/"):
                expected[each.change.path] = each.change if each.change.after else None
        found = {
            change.path: change
            for change in real
            if change.path in expected or not (change.is_private or change.path in grouped)
        }
        both = expected.keys() & found.keys()
        unlike = {path for path in both if not _ends_alike(expected[path], found[path])}
        missing = expected.keys() - both if is_whole else set()
        return sorted(unlike | missing | (found.keys() - both))


def _ends_alike(expected: FileChange | None, real: FileChange) -> bool:
    ours, theirs = expected.after if expected else None, real.after
    if ours is None or theirs is None:
        return ours is theirs
    is_comparable = len(ours.blob) == len(theirs.blob)  # either may not have been hashed
    return ours.mode == theirs.mode and (ours.blob == theirs.blob or not is_comparable)


class Previewer(Protocol):
    """Previews one command that waits for approval."""

    @property
    def is_automatic(self) -> bool:
        """Tell whether the preview should begin without being asked for."""

    async def run(self, show: Callable[[LiveOutput], None]) -> Preview:
        """Run the preview, showing its output as it comes. Cancelling this ends it."""
