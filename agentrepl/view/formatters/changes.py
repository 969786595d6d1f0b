"""These functions show changed files, as a one-line summary or as blocks."""

import stat
from collections.abc import Sequence

from agentrepl.core.calls import ChangeKind, FileChange
from agentrepl.core.humanize import plural
from agentrepl.view.formatters import parts
from agentrepl.view.text.blocks import Block, Diff, Location, Styled
from agentrepl.view.text.fragments import Line, restyle

_MAX_LISTED = 8
_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


def change_summary(changes: Sequence[FileChange]) -> Line:
    match changes:
        case [change] if _is_only_link(change):
            return [("", _nature(change))]
        case [FileChange(is_binary=True, kind=kind)]:
            return [("", f"{kind}, binary")]
        case [FileChange(hunks=(), kind=kind, after=after)] if after and after.blob != _EMPTY_BLOB:
            return [("", _nature(changes[0]) or kind.value)]
        case [FileChange(kind=ChangeKind.CREATED, added=added)]:
            return [("", f"created, {plural(added, 'line') if added else 'empty'}")]
        case [FileChange(kind=ChangeKind.DELETED)]:
            return [("class:removed", "deleted")]
    counts = _counts(changes)
    if len(changes) > 1:
        return [*counts, ("", f" in {plural(len(changes), 'file')}")]
    is_rewritten = any(change.added or change.removed for change in changes)
    return counts if is_rewritten else [("", "".join(map(_nature, changes)) or "no change")]


def side_effect_summary(changes: Sequence[FileChange]) -> Line:
    """Return `changed 3 files +12 −4`, for a call whose title does not say that it edits."""
    own = [change for change in changes if not change.is_uncertain]
    words = parts.styled("class:warning", f"changed {plural(len(own), 'file')}" * bool(own))
    if any(change.hunks for change in own):
        words = [*words, ("", " "), *_counts(own)]
    others = len(changes) - len(own)
    meanwhile = f"{plural(others, 'file')} changed meanwhile" * bool(others)
    return parts.joined(words, parts.styled("class:warning", meanwhile))


def change_list(changes: Sequence[FileChange]) -> Styled:
    """Return a line for each of the first few files, with what happens to it."""
    listed = changes if len(changes) <= _MAX_LISTED else changes[: _MAX_LISTED - 1]
    lines: list[Line] = [
        [("class:path", each.path), ("", "  "), *restyle(change_summary([each]), "class:muted")]
        for each in listed
    ]
    more = len(changes) - len(listed)
    return Styled([*lines, *[[("class:muted", f"and {more:,} more")]] * bool(more)])


def _counts(changes: Sequence[FileChange]) -> Line:
    added = sum(change.added for change in changes)
    removed = sum(change.removed for change in changes)
    return [("class:added", f"+{added}"), ("", " "), ("class:removed", f"−{removed}")]


def _is_only_link(change: FileChange) -> bool:
    states = [state for state in (change.before, change.after) if state]
    return bool(states) and all(stat.S_ISLNK(state.mode) for state in states)


def _link_words(change: FileChange) -> str:
    old, new = (
        " ".join(line[1:] for hunk in change.hunks for line in hunk.lines if line[:1] == sign)
        for sign in "-+"
    )
    return f"link to {new}, was to {old}" if old and new else f"link to {old or new}"


def _nature(change: FileChange) -> str:
    """Describe what a diff of lines does not show: creation, deletion, a link, a mode or binary."""
    words = [] if change.kind is ChangeKind.MODIFIED else [change.kind.value]
    before, after = change.before, change.after
    if _is_only_link(change) and change.hunks:
        words.append(_link_words(change))
    elif any(state and stat.S_ISLNK(state.mode) for state in (before, after)):
        words.append("link")
    elif before and after and before.mode != after.mode:
        words.append(f"mode {stat.S_IMODE(before.mode):o} to {stat.S_IMODE(after.mode):o}")
    return ", ".join([*words, *["binary"] * change.is_binary])


def change_blocks(changes: Sequence[FileChange], *, named: bool) -> list[Block]:
    blocks: list[Block] = []
    for change in changes:
        if named:
            kind = f"  {_nature(change)}".rstrip()
            heading = [("class:path", change.path), *parts.styled("class:muted", kind)]
            heading += parts.styled("class:warning", "  changed meanwhile" * change.is_uncertain)
            blocks.append(Styled([heading], [change_location(change)]))
        if change.hunks and not (named and _is_only_link(change)):
            blocks.append(Diff(change))
    return blocks


def change_location(change: FileChange) -> Location:
    """Return the location of a file's first changed line."""
    hunk = change.hunks[0] if change.hunks else None
    if hunk is None or hunk.new_start is None:
        return Location(change.path)
    context = next((n for n, line in enumerate(hunk.lines) if not line.startswith(" ")), 0)
    return Location(change.path, max(1, hunk.new_start + context))
