"""Describes a call in the protocol's terms, from the view that its row would have."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from agentrepl.core.calls import Call, ChangeKind, FileChange, Hunk, Status
from agentrepl.core.humanize import plural
from agentrepl.core.json_data import Json
from agentrepl.core.text import clean
from agentrepl.view.export.markdown import escape_inline, fenced, literal, sanitize
from agentrepl.view.formatters.view import View
from agentrepl.view.text.blocks import (
    Block,
    Code,
    Diff,
    Failures,
    Markdown,
    Output,
    Text,
    patch_text,
)
from agentrepl.view.text.clean import reveal
from agentrepl.view.text.escapes import strip_escapes
from agentrepl.view.text.fragments import plain
from agentrepl.view.transcript.failures import cause_of

_MAX_DIFFS = 50  # of a finished call. An editor opens a buffer for each
_TITLE_CHARACTERS = 200  # a command is never cut
_TOOLS = {
    "read": ("read", "list_dir", "bash_output", "skill"),
    "edit": ("write", "edit", "multi_edit"),
    "search": ("grep", "glob"),
    "execute": ("bash",),
    "fetch": ("web_fetch", "web_search"),
    "think": ("todo_write", "task"),
}
_KINDS = {tool: kind for kind, tools in _TOOLS.items() for tool in tools}
_STATUSES = {
    Status.PENDING: "pending",
    Status.CONFIRMING: "pending",
    Status.RUNNING: "in_progress",
    Status.SUCCEEDED: "completed",
}


def describe_call(call: Call, view: View, root: Path) -> Json:
    """Return the fields of a `tool_call`, as the call stands now."""
    kind, code = _KINDS.get(call.name, "other"), call.facts.exit_code
    return {
        "title": _title(call, view, root, is_command=kind == "execute"),
        "kind": kind,
        "status": _STATUSES.get(call.status, "failed"),
        "rawInput": call.arguments,
        **({} if code is None else {"rawOutput": {"exit_code": code}}),
        "locations": locations(call.facts.changes, root) or _named_place(view, root),
        "content": list(_content(call, view, root)),
    }


def locations(changes: Sequence[FileChange], root: Path) -> list[Json]:
    """Return each changed file, with the first line that differs."""
    return [
        {"path": str(root / change.path), **_first_changed_line(change.hunks)}
        for change in changes[:_MAX_DIFFS]
        if change.kind is not ChangeKind.DELETED
    ]


def diffs(changes: Iterable[FileChange], root: Path) -> Iterator[Json]:
    """Yield a diff for each hunk, and a line for each change that has no text to show.

    The protocol gives a diff no line numbers, so an editor may number each hunk from line 1.
    """
    for change in changes:
        if not change.hunks:
            yield text_content(escape_inline(f"{change.path}: {change.kind}"))
        for hunk in change.hunks:
            old = None if change.kind is ChangeKind.CREATED else "".join(hunk.side("-"))
            path = str(root / change.path)
            yield {"type": "diff", "path": path, "oldText": old, "newText": "".join(hunk.side("+"))}


def text_content(markdown: str) -> Json:
    return {"type": "content", "content": {"type": "text", "text": markdown}}


def as_markdown(blocks: Iterable[Block], *, strict: bool = False) -> str:
    """Return blocks as markdown. `strict` spells out what is invisible in text to be approved."""

    def convert(block: Block) -> str:
        source = patch_text(block.change) if isinstance(block, Diff) else block.source
        source = reveal(source) if strict else clean(strip_escapes(source))
        if not source.strip():
            return ""
        if isinstance(block, Text):
            return literal(source)
        if isinstance(block, Markdown) and not strict:
            return sanitize(source)
        language = block.language if isinstance(block, Code) else ""
        return fenced(source, "diff" if isinstance(block, Diff) else language)

    return "\n\n".join(filter(None, map(convert, blocks)))


def _title(call: Call, view: View, root: Path, *, is_command: bool) -> str:
    if is_command and isinstance(command := call.arguments.get("command"), str):
        title = command
    else:
        argument = "".join(
            text.removeprefix(f"{root}/") if "class:path" in style else text
            for style, text in view.argument
        )
        title = " ".join(f"{plain(view.title)} {argument[:_TITLE_CHARACTERS]}".split())
    return reveal(title) + " (undone)" * call.is_undone


def _named_place(view: View, root: Path) -> list[Json]:
    if view.location is None or not view.location.path:
        return []
    line = {"line": view.location.line} if view.location.line else {}
    return [{"path": str(root / os.path.expanduser(view.location.path)), **line}]


def _content(call: Call, view: View, root: Path) -> Iterator[Json]:
    if call.status.is_open:
        if call.live and call.live.tail.strip():
            yield text_content(fenced(clean(strip_escapes(call.live.tail))))
        return
    changes = list(diffs(call.facts.changes, root))
    body = [block for block in view.body if not isinstance(block, Failures)]
    if changes:  # the rest of the body repeats them
        body = [block for block in body if isinstance(block, Output)]
    is_told = body or (changes and not call.status.is_failure)
    summary = Text("" if is_told else plain(view.summary))
    if markdown := as_markdown([*body, summary, Text(cause_of(call))]):
        yield text_content(markdown)
    yield from changes[:_MAX_DIFFS]
    if rest := changes[_MAX_DIFFS:]:
        yield text_content(f"/diff shows {plural(len(rest), 'more change')}.")


def _first_changed_line(hunks: Sequence[Hunk]) -> Json:
    if not hunks or hunks[0].new_start is None:
        return {}
    context = next((n for n, line in enumerate(hunks[0].lines) if not line.startswith(" ")), 0)
    return {"line": hunks[0].new_start + context}
