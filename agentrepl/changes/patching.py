"""Changes as a patch that `git apply` accepts, made from the snapshots and so exact to the byte."""

import base64
import os
import stat
import zlib
from collections.abc import Iterator, Sequence

from agentrepl.calls import FileChange, FileState
from agentrepl.changes.ledger import is_kept
from agentrepl.changes.objects import Objects
from agentrepl.changes.plan import CannotUndo, explained
from agentrepl.tools import diffing

_BINARY_LINE_BYTES = 52
_NO_BLOB = "0" * 40


def patch(changes: Sequence[FileChange], objects: Objects) -> bytes:
    """Return a patch of all but the private changes. It blocks, and raises `CannotUndo`."""
    parts: list[str] = []
    for change in (each for each in changes if not each.is_private):
        path, before, after = change.path, change.before, change.after
        if not is_kept(change):
            raise CannotUndo(f"Cannot make a patch of {path}: no snapshot of it was kept.")
        if os.path.isabs(path):
            raise CannotUndo(f"Cannot make a patch of {path}: it is outside the workspace.")
        with explained("make a patch of", path):
            if before and after and stat.S_IFMT(before.mode) != stat.S_IFMT(after.mode):
                parts += [*_file(path, before, None, objects), *_file(path, None, after, objects)]
            else:
                parts += _file(path, before, after, objects)
    return "".join(parts).encode("latin-1")


def _file(
    path: str, before: FileState | None, after: FileState | None, objects: Objects
) -> Iterator[str]:
    old, new = (objects.get(state.blob) if state else b"" for state in (before, after))
    old_mode, new_mode = _mode(before), _mode(after)
    if (old, old_mode) == (new, new_mode):
        return  # git knows no permission but that to run
    old_name, new_name = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    yield f"diff --git {old_name} {new_name}\n"
    if not (before and after):
        yield f"deleted file mode {old_mode}\n" if before else f"new file mode {new_mode}\n"
    elif old_mode != new_mode:
        yield f"old mode {old_mode}\nnew mode {new_mode}\n"
        if old == new:
            return
    blobs = "..".join(state.blob if state else _NO_BLOB for state in (before, after))
    yield f"index {blobs} {old_mode}\n" if old_mode == new_mode else f"index {blobs}\n"
    if b"\0" in old or b"\0" in new:
        yield from ("GIT binary patch\n", *_literal(new), *_literal(old))
    elif old != new:
        yield f"--- {old_name if before else '/dev/null'}\n"
        yield f"+++ {new_name if after else '/dev/null'}\n"
        yield from _hunks(old.decode("latin-1"), new.decode("latin-1"))


def _mode(state: FileState | None) -> str:
    if state is None:
        return ""
    if stat.S_ISLNK(state.mode):
        return "120000"
    return "100755" if state.mode & stat.S_IXUSR else "100644"


def _quoted(name: str) -> str:
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in os.fsencode(name)
    )
    return name if escaped == name and " " not in name else f'"{escaped}"'


def _literal(data: bytes) -> Iterator[str]:
    yield f"literal {len(data)}\n"
    packed = zlib.compress(data)
    for start in range(0, len(packed), _BINARY_LINE_BYTES):
        part = packed[start : start + _BINARY_LINE_BYTES]
        size = chr(ord("A") + len(part) - 1 if len(part) <= 26 else ord("a") + len(part) - 27)
        yield f"{size}{base64.b85encode(part, pad=True).decode()}\n"
    yield "\n"


def _hunks(before: str, after: str) -> Iterator[str]:
    for start, new_start, parts in diffing.stretches(before, after):
        sides = (side for part in parts for side in zip(" -+", part, strict=True))
        lines = [mark + line for mark, side in sides for line in side]
        yield f"@@ -{_range(start, lines, '+')} +{_range(new_start, lines, '-')} @@\n"
        for line in lines:
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _range(start: int, lines: list[str], other_mark: str) -> str:
    count = sum(line[0] != other_mark for line in lines)
    return f"{start + bool(count)},{count}"
