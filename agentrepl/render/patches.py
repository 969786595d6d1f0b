"""A file's change as the text of a unified diff."""

from agentrepl.calls import ChangeKind, FileChange, Hunk


def patch_text(change: FileChange) -> str:
    path = change.path.lstrip("/")
    old = "/dev/null" if change.kind is ChangeKind.CREATED else f"a/{path}"
    new = "/dev/null" if change.kind is ChangeKind.DELETED else f"b/{path}"
    if change.is_binary:
        return f"Binary files {old} and {new} differ\n"
    lines = [f"--- {old}", f"+++ {new}"]
    for hunk in change.hunks:
        lines += [_hunk_line(hunk), *hunk.lines]
    return "\n".join(lines) + "\n"


def _hunk_line(hunk: Hunk) -> str:
    if hunk.old_start is None or hunk.new_start is None:
        return "@@"
    kept = sum(line.startswith(" ") for line in hunk.lines)
    old, new = (
        _range(hunk.old_start, kept + hunk.removed),
        _range(hunk.new_start, kept + hunk.added),
    )
    return f"@@ -{old} +{new} @@"


def _range(start: int, count: int) -> str:
    # An empty range is named by the line before it.
    return f"{start if count else max(0, start - 1)},{count}"
