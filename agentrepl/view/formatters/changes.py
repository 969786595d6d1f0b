"""These formatters show the tools that change files.

The summaries and diff blocks at the end also serve commands, tasks, undo and the review.
"""

import re
import stat
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from attrs import evolve

from agentrepl.core.calls import MERGE_WORKTREE, Call, ChangeKind, FileChange, Hunk
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import line_count, plural
from agentrepl.view.formatters import parts
from agentrepl.view.formatters.parts import Arguments, UnexpectedArguments
from agentrepl.view.formatters.view import Keep, View
from agentrepl.view.text.blocks import Block, Code, Diff, Location, Styled
from agentrepl.view.text.fragments import Line
from agentrepl.view.transcript.renames import EMPTY_BLOB, join_renames, rename_sources

_MAX_LISTED = 8
_CONTEXT_LINES = 3
# Matching is quadratic or worse; past this many pairs of lines, all of the middle is replaced.
_MATCH_LIMIT = 20_000
_PATCH_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.*)$", re.MULTILINE)
_PATCH_KINDS = {
    "Add": ChangeKind.CREATED,
    "Update": ChangeKind.MODIFIED,
    "Delete": ChangeKind.DELETED,
}
_PREVIEW_LINES = 10
_OLD = ("old_string", "oldText", "old_str")
_NEW = ("new_string", "newText", "new_str")
_PATCH = ("input", "patch")


@frozen
class Folder:
    """Names a folder outside the workspace, so that its files are shown without its path."""

    path: str
    name: str = ""  # said after each file, unless the row has said it


def format_write(call: Call) -> View:
    arguments = Arguments.of(call)
    path = arguments.required("file_path", "path")
    content = arguments.required("content", "file_text")
    if call.facts.changes:
        return _changes_view(call, "Write File", call.facts.changes)
    lines = line_count(content)
    summary = parts.joined(plural(lines, "line") if lines or parts.succeeded(call) else "")
    body = [Code(content, path=path, first_line=1)] if content else []
    view = _view(call, "Write File", path, summary, body)
    if not (call.is_streaming and call.status.is_open and content):
        return view
    # Drawn again for every piece that arrives, so only the end is handed on.
    end = (
        content[-parts.MAX_PARSED_CHARACTERS // 50 :]
        .removesuffix("\n")
        .split("\n")[-_PREVIEW_LINES:]
    )
    preview = [Code("\n".join(end), path=path, first_line=lines - len(end) + 1)]
    return evolve(view, summary=summary, preview=preview, total_lines=lines)


def format_merge(call: Call) -> View:
    changes = call.facts.changes
    is_merge = call.name == MERGE_WORKTREE
    branch, top = (Arguments.of(call).text(name) for name in ("command", "folder"))
    return View(
        "Merge" if is_merge else "Mark Conflicts",
        f"{branch} into the main checkout" if is_merge else "with the main checkout",
        change_summary(changes) if changes else (),
        change_blocks(changes, named=True, folder=Folder(top) if top else None),
    )


def format_edit(call: Call) -> View:
    arguments = Arguments.of(call)
    if arguments.has("edits"):
        return _replacements_view(call, "Edit File", arguments.objects("edits"))
    return _replacements_view(call, "Edit File", [arguments])


def format_multi_edit(call: Call) -> View:
    arguments = Arguments.of(call)
    if call.name == "apply_patch":
        return _patch_view(call, arguments.required(*_PATCH))
    edits = arguments.objects("edits")
    view = _replacements_view(call, "Multi-Edit File", edits)
    if not (edits and parts.is_ok_so_far(call)):
        return view
    return evolve(view, summary=parts.joined(view.summary, plural(len(edits), "edit")))


def format_turn_changes(call: Call) -> View:
    changes = call.facts.changes
    return View(
        parts.title("Changes Not Held"),
        summary=side_effect_summary(changes),
        body=change_blocks(changes, named=True),
        preview_lines=_PREVIEW_LINES,
        details=parts.joined("all that changed in this turn, less the calls that were held"),
    )


def _replacements_view(call: Call, title: str, edits: Sequence[Arguments]) -> View:
    if call.facts.changes:
        return _changes_view(call, title, call.facts.changes)
    path = Arguments.of(call).required("file_path", "path")
    pairs = [(edit.required(*_OLD), edit.required(*_NEW)) for edit in edits]
    if sum(len(old) + len(new) for old, new in pairs) > parts.MAX_PARSED_CHARACTERS:
        return _view(call, title, path, (), [Code(new, path=path) for _, new in pairs if new])
    hunks = tuple(hunk for old, new in pairs for hunk in replacement_hunks(old, new))
    view = _changes_view(call, title, [FileChange(path, hunks)])
    if view.summary and any(edit.flag("replace_all") for edit in edits):
        return evolve(view, summary=[*view.summary, ("", " per occurrence")])
    return view


def _patch_view(call: Call, patch: str) -> View:
    title = "Multi-Edit File"
    if call.facts.changes:
        return _changes_view(call, title, call.facts.changes)
    if len(patch) > parts.MAX_PARSED_CHARACTERS:
        first = next((change.path for change in patch_changes(patch[:4096])), "")
        return _view(call, title, first, (), [Code(patch, "diff")])
    if changes := patch_changes(patch):
        return _changes_view(call, title, changes)
    if Arguments.of(call).may_be_cut:
        return View(parts.title(title))
    raise UnexpectedArguments("the patch names no file")


def _changes_view(call: Call, title: str, changes: Sequence[FileChange]) -> View:
    first, others = changes[0], len(changes) - 1
    body = change_blocks(changes, named=others > 0)
    summary = change_summary(changes)
    if place := call.facts.syntax_error_at:
        summary = parts.joined(summary, parts.styled("class:warning", f"syntax error at {place}"))
    view = _view(call, title, first.path, summary, body)
    return evolve(
        view,
        argument=[*view.argument, *parts.styled("class:muted", f" +{others} more" * (others > 0))],
        location=change_location(first) if first.path else None,
    )


def _view(call: Call, title: str, path: str, summary: Line, body: Sequence[Block]) -> View:
    """Build the view of a change to one path.

    `summary` is a claim about the file, so only a call that succeeded shows it.
    """
    return View(
        parts.title(title),
        parts.styled("class:path", path),
        summary if parts.succeeded(call) else (),
        body,
        preview=None if parts.is_ok_so_far(call) else (),
        preview_lines=_PREVIEW_LINES,
        keep=Keep.TAIL if call.is_streaming else Keep.HEAD,
        subject=path,
        location=parts.path_location(path),
    )


def replacement_hunks(old_text: str, new_text: str) -> list[Hunk]:
    """Diff a replaced text against its replacement.

    Where in its file the text stands is not known, so the hunks have no line numbers.
    """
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
    """Parse a patch in the format of Codex's `apply_patch`, which may be cut short."""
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


def change_summary(changes: Sequence[FileChange]) -> Line:
    """Return what some changes come to, such as `created, 3 lines` or `+12 −4 in 2 files`."""
    sources, changes = rename_sources(changes), join_renames(changes)
    match changes:
        case [change] if sources:
            return [("", _nature(change, sources[change.path].path))]
        case [change] if _is_only_link(change):
            return [("", _nature(change))]
        case [FileChange(is_binary=True, kind=kind)]:
            return [("", f"{kind}, binary")]
        case [FileChange(hunks=(), kind=kind, after=after)] if after and after.blob != EMPTY_BLOB:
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
    others = sum(change.is_uncertain for change in changes)
    own = [change for change in join_renames(changes) if not change.is_uncertain]
    words = parts.styled("class:warning", f"changed {plural(len(own), 'file')}" * bool(own))
    if any(change.hunks for change in own):
        words = [*words, ("", " "), *_counts(own)]
    meanwhile = f"{plural(others, 'file')} changed meanwhile" * bool(others)
    return parts.joined(words, parts.styled("class:warning", meanwhile))


def change_list(
    changes: Sequence[FileChange], verbs: Mapping[ChangeKind, str], folder: Folder | None = None
) -> Styled:
    """Return a line for each of the first few files, with the verb for its kind of change."""
    sources, changes = rename_sources(changes), join_renames(changes)
    listed = changes if len(changes) <= _MAX_LISTED else changes[: _MAX_LISTED - 1]

    def line(change: FileChange) -> Line:
        if source := sources.get(change.path):
            verb = ("class:muted", "  rename to ")
            return [*_file_name(source.path, folder), verb, *_file_name(change.path, folder)[:1]]
        counts = _counts([change]) if change.hunks else ()
        return [
            *_file_name(change.path, folder),
            ("class:muted", f"  {verbs[change.kind]} "),
            *counts,
        ]

    lines = list(map(line, listed))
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


def _nature(change: FileChange, renamed_from: str = "") -> str:
    """Describe what a diff of lines does not show, such as a creation, a link or a mode."""
    words = [] if change.kind is ChangeKind.MODIFIED else [change.kind.value]
    words += [f"renamed from {renamed_from}"] if renamed_from else []
    before, after = change.before, change.after
    if _is_only_link(change) and change.hunks:
        words.append(_link_words(change))
    elif any(state and stat.S_ISLNK(state.mode) for state in (before, after)):
        words.append("link")
    elif before and after and before.mode != after.mode:
        words.append(f"mode {stat.S_IMODE(before.mode):o} to {stat.S_IMODE(after.mode):o}")
    return ", ".join([*words, *["binary"] * change.is_binary])


def _file_name(path: str, folder: Folder | None) -> Line:
    if not (folder and path.startswith(f"{folder.path}/")):
        return [("class:path", path)]
    where = parts.styled("class:muted", f" in {folder.name}" * bool(folder.name))
    return [("class:path", path.removeprefix(f"{folder.path}/")), *where]


def change_blocks(
    changes: Sequence[FileChange], *, named: bool, folder: Folder | None = None
) -> list[Block]:
    """Return each file's diff. With `named` it has a heading, less the `folder` that it is in.

    A renamed file has the heading alone.
    """
    sources = rename_sources(changes)
    blocks: list[Block] = []
    for change in join_renames(changes):
        if named:
            source = sources.get(change.path)
            old_name = _file_name(source.path, folder)[0][1] if source else ""
            kind = f"  {_nature(change, old_name)}".rstrip()
            heading = [*_file_name(change.path, folder), *parts.styled("class:muted", kind)]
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
