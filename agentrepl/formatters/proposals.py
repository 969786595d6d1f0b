"""The change that a call's arguments describe, for when no result tells the real one."""

import re
from difflib import SequenceMatcher

from agentrepl.calls import ChangeKind, FileChange, Hunk

_CONTEXT_LINES = 3
# Matching is quadratic or worse; past this many pairs of lines, all of the middle is replaced.
_MATCH_LIMIT = 20_000
_PATCH_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.*)$", re.MULTILINE)
_PATCH_KINDS = {
    "Add": ChangeKind.CREATED,
    "Update": ChangeKind.MODIFIED,
    "Delete": ChangeKind.DELETED,
}


def replacement(old_text: str, new_text: str) -> list[Hunk]:
    """Where in its file the text stands is not known, so the hunks have no line numbers."""
    if all(text.endswith("\n") for text in (old_text, new_text) if text):
        old, new = old_text.split("\n")[:-1], new_text.split("\n")[:-1]
    else:
        old, new = (text.split("\n") if text else [] for text in (old_text, new_text))
    start = max(0, _shared(old, new) - _CONTEXT_LINES)
    end = max(0, _shared(old[start:][::-1], new[start:][::-1]) - _CONTEXT_LINES)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if len(old) * len(new) > _MATCH_LIMIT:
        return [Hunk(None, None, (*_marked("-", old), *_marked("+", new)))]
    hunks = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        lines: list[str] = []
        for tag, old_from, old_to, new_from, new_to in group:
            if tag == "equal":
                lines += _marked(" ", old[old_from:old_to])
            else:
                lines += _marked("-", old[old_from:old_to]) + _marked("+", new[new_from:new_to])
        hunks.append(Hunk(None, None, tuple(lines)))
    return hunks


def _shared(old: list[str], new: list[str]) -> int:
    shortest = min(len(old), len(new))
    return next((n for n in range(shortest) if old[n] != new[n]), shortest)


def _marked(sign: str, lines: list[str]) -> list[str]:
    return [sign + line for line in lines]


def patch_changes(patch: str) -> list[FileChange]:
    """The files of a patch in the format of Codex's `apply_patch`, which may be cut short."""
    pieces = _PATCH_FILE.split(patch)
    changes = []
    for action, name, text in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        path, kind = name.strip(), _PATCH_KINDS[action]
        groups: list[list[str]] = [[]]
        for line in text.strip("\n").split("\n") if text.strip("\n") else ():
            if line.startswith("*** Move to: "):
                changes.append(FileChange(path, kind=ChangeKind.DELETED))
                path = line.removeprefix("*** Move to: ").strip()
            elif line.startswith("@@"):
                groups.append([])
            elif line.startswith((" ", "+", "-")) or not line:
                groups[-1].append(line or " ")
        old_start, new_start = (0, 1) if kind is ChangeKind.CREATED else (None, None)
        hunks = tuple(Hunk(old_start, new_start, tuple(lines)) for lines in groups if lines)
        changes.append(FileChange(path, hunks, kind))
    return changes
