"""Tools that change files."""

from collections.abc import Sequence

from attrs import evolve

from agentrepl.calls import Call, FileChange
from agentrepl.formatters import parts
from agentrepl.formatters.arguments import Arguments, UnexpectedArguments
from agentrepl.formatters.changes import change_blocks, change_location, change_summary
from agentrepl.formatters.proposals import patch_changes, replacement
from agentrepl.formatters.view import Keep, View
from agentrepl.render.blocks import Block, Code
from agentrepl.render.fragments import Line
from agentrepl.words import line_count, plural

_PREVIEW_LINES = 10
_OLD = ("old_string", "oldText", "old_str")
_NEW = ("new_string", "newText", "new_str")
_PATCH = ("input", "patch")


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
    if not (edits and parts.stands(call)):
        return view
    return evolve(view, summary=parts.joined(view.summary, plural(len(edits), "edit")))


def _replacements_view(call: Call, title: str, edits: Sequence[Arguments]) -> View:
    if call.facts.changes:
        return _changes_view(call, title, call.facts.changes)
    path = Arguments.of(call).required("file_path", "path")
    pairs = [(edit.required(*_OLD), edit.required(*_NEW)) for edit in edits]
    if sum(len(old) + len(new) for old, new in pairs) > parts.MAX_PARSED_CHARACTERS:
        return _view(call, title, path, (), [Code(new, path=path) for _, new in pairs if new])
    hunks = tuple(hunk for old, new in pairs for hunk in replacement(old, new))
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
    view = _view(call, title, first.path, change_summary(changes), body)
    return evolve(
        view,
        argument=[*view.argument, *parts.styled("class:muted", f" +{others} more" * (others > 0))],
        location=change_location(first) if first.path else None,
    )


def _view(call: Call, title: str, path: str, summary: Line, body: Sequence[Block]) -> View:
    """`summary` is a claim about the file, so only a call that succeeded makes it."""
    return View(
        parts.title(title),
        parts.styled("class:path", path),
        summary if parts.succeeded(call) else (),
        body,
        preview=None if parts.stands(call) else (),
        preview_lines=_PREVIEW_LINES,
        keep=Keep.TAIL if call.is_streaming else Keep.HEAD,
        subject=path,
        location=parts.path_location(path),
    )
