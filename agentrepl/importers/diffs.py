"""The diffs that logs hold, as changes with real line numbers."""

import re
from typing import Any

from agentrepl.calls import ChangeKind, FileChange, Hunk
from agentrepl.importers import fields

_HUNK = re.compile(r"@@ -(\d{1,12})(,0\b)?\S* \+(\d{1,12})(,0\b)?")
_NUMBERED = re.compile(r"([-+ ]) *(\d{1,12})(?: (.*))?", re.DOTALL)
_SIGNS = (" ", "-", "+", "\\")


def whole_file(path: str, content: str, kind: ChangeKind) -> FileChange:
    """A file that was created or deleted."""
    sign = "+" if kind is ChangeKind.CREATED else "-"
    lines = tuple(sign + line for line in _lines(content))
    return FileChange(path, (Hunk(1, 1, lines),) if lines else (), kind)


def structured(patch: list[Any]) -> tuple[Hunk, ...]:
    """The hunks of the JavaScript `diff` package."""
    hunks = []
    for hunk in patch:
        lines = [line for line in fields.items(hunk, "lines") if isinstance(line, str)]
        signed = (line if line.startswith(_SIGNS) else f" {line}" for line in lines)
        old, new = (fields.count(hunk, start) or 1 for start in ("oldStart", "newStart"))
        if lines:
            hunks.append(Hunk(old, new, tuple(line.removesuffix("\r") for line in signed)))
    return tuple(hunks)


def unified(diff: str) -> tuple[Hunk, ...]:
    """One file's unified diff."""
    hunks: list[tuple[int, int, list[str]]] = []
    for line in _lines(diff):
        if head := _HUNK.match(line):
            # An empty range is named by the line before it.
            hunks.append((int(head[1]) + bool(head[2]), int(head[3]) + bool(head[4]), []))
        elif hunks and line.startswith(_SIGNS):
            hunks[-1][2].append(line)
    return tuple(Hunk(old, new, tuple(lines)) for old, new, lines in hunks if lines)


def numbered(diff: str) -> tuple[Hunk, ...]:
    """pi's: a sign, a number and the text. Added lines have new numbers and the others old ones."""
    hunks: list[tuple[int, int, list[str]]] = []
    shift, is_after_gap = 0, True
    for line in _lines(diff):
        if not (found := _NUMBERED.fullmatch(line)):
            is_after_gap = True
            continue
        sign, number = found[1], int(found[2])
        if is_after_gap:
            old = number - shift if sign == "+" else number
            hunks.append((max(1, old), max(1, old + shift), []))
        hunks[-1][2].append(sign + (found[3] or ""))
        shift += (sign == "+") - (sign == "-")
        is_after_gap = False
    return tuple(Hunk(old, new, tuple(lines)) for old, new, lines in hunks)


def _lines(text: str) -> list[str]:
    lines = text.removesuffix("\n").split("\n") if text else []
    return [line.removesuffix("\r") for line in lines]
