"""Changed files, as a summary and as blocks."""

from collections.abc import Sequence

from agentrepl.calls import ChangeKind, FileChange
from agentrepl.formatters import parts
from agentrepl.formatters.words import plural
from agentrepl.render.blocks import Block, Diff, Location, Styled
from agentrepl.render.fragments import Line


def change_summary(changes: Sequence[FileChange]) -> Line:
    match changes:
        case [FileChange(is_binary=True, kind=kind)]:
            return [("", f"{kind}, binary")]
        case [FileChange(kind=ChangeKind.CREATED, added=added)]:
            return [("", f"created, {plural(added, 'line') if added else 'empty'}")]
        case [FileChange(kind=ChangeKind.DELETED)]:
            return [("class:removed", "deleted")]
    added = sum(change.added for change in changes)
    removed = sum(change.removed for change in changes)
    counts = [("class:added", f"+{added}"), ("", " "), ("class:removed", f"−{removed}")]
    if len(changes) > 1:
        return [*counts, ("", f" in {plural(len(changes), 'file')}")]
    return counts if added or removed else [("", "no change")]


def change_blocks(changes: Sequence[FileChange], *, named: bool) -> list[Block]:
    blocks: list[Block] = []
    for change in changes:
        if named:
            kind = "" if change.kind is ChangeKind.MODIFIED else f"  {change.kind}"
            heading = [("class:path", change.path), *parts.styled("class:muted", kind)]
            blocks.append(Styled([heading], [first_change(change)]))
        if change.hunks:
            blocks.append(Diff(change))
    return blocks


def first_change(change: FileChange) -> Location:
    hunk = change.hunks[0] if change.hunks else None
    if hunk is None or hunk.new_start is None:
        return Location(change.path)
    context = next((n for n, line in enumerate(hunk.lines) if not line.startswith(" ")), 0)
    return Location(change.path, max(1, hunk.new_start + context))
