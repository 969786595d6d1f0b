"""These formatters show searches for text and files, and folder listings."""

from collections.abc import Sequence
from itertools import groupby

from agentrepl.core.calls import Call, Hit
from agentrepl.core.humanize import plural
from agentrepl.view.formatters import parts
from agentrepl.view.formatters.parts import Arguments
from agentrepl.view.formatters.view import View
from agentrepl.view.text.blocks import Block, Location, Output, Styled
from agentrepl.view.text.fragments import Fragment, Line

# Styling costs time for each line; a longer list is shown as plain text.
_MAX_STYLED_LINES = 2_000


def format_grep(call: Call) -> View:
    arguments = Arguments.of(call)
    pattern = arguments.required("pattern")
    hits, files = call.facts.hits, call.facts.file_count
    matches = parts.count(call, "match")
    if files and parts.succeeded(call):
        matches = f"{matches} in {plural(files, 'file')}" if matches else plural(files, "file")
    is_styled = parts.succeeded(call) and 0 < len(hits) <= _MAX_STYLED_LINES
    only = arguments.text("glob", "include", "include_pattern", "type")
    return View(
        parts.title("Search Files"),
        [
            *parts.styled("", pattern and f'"{pattern}"'),
            *_within(arguments),
            *parts.styled("class:muted", only and f" ({only})"),
        ],
        parts.joined(matches),
        _hit_blocks(call) if is_styled else [] if call.facts.count == 0 else _text(call),
        subject=pattern,
        location=Location(hits[0].path, hits[0].line) if is_styled else None,
    )


def format_glob(call: Call) -> View:
    arguments = Arguments.of(call)
    pattern = arguments.required("pattern")
    return View(
        parts.title("Find Files"),
        [*parts.styled("", pattern), *_within(arguments)],
        parts.joined(parts.count(call, "file")),
        _listing(call),
        subject=pattern,
    )


def format_list_dir(call: Call) -> View:
    path = Arguments.of(call).text("path", "dir_path") or ("" if call.is_streaming else ".")
    return View(
        parts.title("List Folder"),
        parts.styled("class:path", path),
        parts.joined(parts.count(call, "entry")),
        _listing(call),
        subject=path,
    )


def _within(arguments: Arguments) -> Line:
    path = arguments.text("path", "dir_path")
    return [] if path in ("", ".") else [("class:muted", " in "), ("class:path", path)]


def _text(call: Call) -> list[Block]:
    text = parts.result_text(call)
    return [Output(text, call.result.output_file)] if text and call.result else []


def _listing(call: Call) -> list[Block]:
    text = parts.result_text(call)
    # Only `output` is known to be a path on each line, with nothing else.
    is_names = call.result and call.result.output and not call.result.output_file
    if not (is_names and call.facts.count and 0 < len(text) <= parts.MAX_PARSED_CHARACTERS):
        return _text(call)
    names = text.removesuffix("\n").split("\n")
    if len(names) > _MAX_STYLED_LINES:
        return _text(call)
    lines = [[("class:strong" if name.endswith("/") else "", name)] for name in names]
    return [Styled(lines, [Location(name) for name in names])]


def _hit_blocks(call: Call) -> list[Block]:
    hits = call.facts.hits
    digits = len(str(max(hit.line for hit in hits)))
    lines: list[Line] = []
    locations: list[Location | None] = []
    for path, group in groupby(hits, lambda hit: hit.path):
        in_file = list(group)
        lines.append([("class:path", path)])
        locations.append(Location(path, in_file[0].line))
        for hit in in_file:
            gutter = ("class:gutter", f"  {hit.line:>{digits}}{':' if hit.spans else ' '} ")
            lines.append([gutter, *_marked(hit)])
            locations.append(Location(path, hit.line))
    unlisted = (call.facts.count or 0) - sum(bool(hit.spans) for hit in hits)
    if unlisted > 0 and any(hit.spans for hit in hits):
        lines.append([("class:muted", f"{plural(unlisted, 'more match')} not listed")])
        locations.append(None)
    return [Styled(lines, locations)]


def _marked(hit: Hit) -> Sequence[Fragment]:
    if not hit.spans:
        return [("class:muted", hit.text)]
    line: list[Fragment] = []
    done = 0
    for start, end in sorted(hit.spans):
        start = max(start, done)
        if end > start:
            line += parts.styled("", hit.text[done:start])
            line += parts.styled("class:hit", hit.text[start:end])
            done = end
    return line + parts.styled("", hit.text[done:])
