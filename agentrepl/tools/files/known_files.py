"""Tracks how much of each file the model knows, which decides what it may do to that file."""

import sys
from pathlib import Path

from agentrepl.core.calls import ToolError
from agentrepl.core.frozen import frozen
from agentrepl.tools.state import ToolState


@frozen
class FileKnowledge:
    """Says what the model has seen of one file: which version, and which parts of it not."""

    digest: bytes | None
    unread: tuple[range, ...]
    is_raw: bool  # a notebook that was last read as JSON

    @classmethod
    def of(cls, state: ToolState, path: Path) -> "FileKnowledge":
        return cls(state.seen.get(path), state.unread.get(path, ()), path in state.seen_raw)

    def once_written(self, digest: bytes, *, is_known: bool) -> "FileKnowledge":
        """Add the model's own change. Unless it knew the whole file, all counts as unread."""
        return FileKnowledge(digest, () if is_known else (range(1, sys.maxsize),), self.is_raw)

    def refusal(self, digest: bytes, shown: str) -> ToolError | None:
        """Return the error for a change that needs all of the file, unless the model knows it."""
        if self.digest is None:
            return ToolError(f"{shown} has not been read. Read it, then try again.", "not read yet")
        if self.digest != digest:
            return ToolError(
                f"{shown} has changed since you read it. Read it again, and keep what changed.",
                "changed since it was read",
            )
        if self.unread:
            return ToolError(
                f"{shown} has not all been read. Read on from offset {self.unread[0].start}, or "
                "use edit with text that occurs once.",
                "read only in part",
            )
        return None


def note_read(
    state: ToolState, path: Path, digest: bytes, part: range, total: int, *, is_raw: bool
) -> None:
    """Note that the model was given a `part` of a file's lines or cells, counted from 1."""
    known = FileKnowledge.of(state, path)
    is_same = known.digest == digest and (known.is_raw == is_raw or not known.unread)
    rest = (
        piece
        for gap in (known.unread if is_same else [range(1, total + 1)])
        for piece in (
            range(gap.start, min(gap.stop, part.start)),
            range(max(gap.start, part.stop), min(gap.stop, total + 1)),
        )
    )
    state.seen[path], state.unread[path] = digest, tuple(filter(None, rest))
    (state.seen_raw.add if is_raw else state.seen_raw.discard)(path)


def note_written(state: ToolState, path: Path, digest: bytes, *, is_known: bool) -> None:
    known = FileKnowledge.of(state, path).once_written(digest, is_known=is_known)
    state.seen[path], state.unread[path] = digest, known.unread
