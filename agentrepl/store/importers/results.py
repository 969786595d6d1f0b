"""These functions build a `Result`, with its facts, from what the usual kinds of tool print."""

import posixpath
import re
from typing import Any

from attrs import evolve

from agentrepl.core.calls import (
    NO_FACTS,
    Call,
    ChangeKind,
    CheckFailure,
    Facts,
    FileChange,
    Hit,
    Hunk,
    Result,
    Source,
    Status,
    command_of,
)
from agentrepl.core.humanize import line_count
from agentrepl.core.json_data import Json
from agentrepl.store.importers import fields

_NUMBER = re.compile(r"\n *(\d{1,12})[→\t]")  # a search for a newline is quicker than for ^
_MATCH = re.compile(r"(?:(.{1,500}?):)??(\d{1,12}):(.*)")
_CONTEXT = re.compile(r"(\d{1,12})-(.*)")
_NOTHING = re.compile(r"No (files|matches) found|\(empty directory\)|Directory .* is empty")
_CUT = re.compile(r"\(Results are truncated|\[.*(limit|truncated|pagination)")
_ENTERED = re.compile(r"cd ([\w./~@-]+) && ")
_WORD = re.compile(r"[\w /:=<>\"'-]+")

_HUNK = re.compile(r"@@ -(\d{1,12})(,0\b)?\S* \+(\d{1,12})(,0\b)?")
_NUMBERED = re.compile(r"([-+ ]) *(\d{1,12})(?: (.*))?", re.DOTALL)
_SIGNS = (" ", "-", "+", "\\")


def cancelled(text: str, why: str, output: str | None = None) -> Result:
    return Result(Status.CANCELLED, text, output=output, error=why)


def changed(text: str, *changes: FileChange) -> Result:
    """Return the result of an edit. Without hunks, the row works a diff out from the arguments."""
    known = tuple(change for change in changes if change.path)
    has_news = any(change.hunks or change.kind != "modified" for change in known)
    return Result.succeeded(text, Facts(changes=known) if has_news else NO_FACTS)


def command(text: str, output: str, exit_code: int | None) -> Result:
    facts = Facts(exit_code=exit_code, total_lines=line_count(output))
    return Result(Status.FAILED if exit_code else Status.SUCCEEDED, text, facts, output=output)


def with_checks(result: Result, call: Call | None) -> Result:
    """Add the checks that a command's output shows. The log's own status stays as it is."""
    arguments = call.arguments if call else {}
    line = command_of(arguments)
    if not line and result.facts.exit_code is None:
        return result
    from agentrepl.core.checks.registry import parse_checks

    if not (checks := parse_checks(result.shown, line)):
        return result
    entered = _ENTERED.match(line)
    folder = posixpath.join(fields.text(arguments, "workdir"), entered[1] if entered else "")

    def located(failure: CheckFailure) -> CheckFailure:
        return evolve(failure, path=failure.path and posixpath.join(folder, failure.path))

    checks = tuple(evolve(each, failures=tuple(map(located, each.failures))) for each in checks)
    return evolve(result, facts=evolve(result.facts, checks=checks))


def file_text(text: str, source: str, first: int, total: int | None = None) -> Result:
    last = first + line_count(source) - 1
    facts = Facts(first_line=first, last_line=last, total_lines=total)
    return Result.succeeded(text, facts, output=source)


def numbered_file(text: str, numbered: str, total: int | None) -> Result:
    if not (start := _NUMBER.match(lines := f"\n{numbered}")):
        return Result.succeeded(text, output=numbered)
    source = _NUMBER.sub("\n", lines.rstrip("\n") + "\n")[1:]
    return file_text(text, source, int(start[1]) or 1, total)


def path_listing(text: str, listing: str) -> Result:
    """Return the result of a tool that prints a path on each line."""
    lines, is_partial = _entries(listing)
    facts = Facts(count=len(lines), is_partial=is_partial)
    return Result.succeeded(text, facts, output="\n".join(lines))


def files_that_match(text: str, listing: str) -> Result:
    lines, is_partial = _entries(listing)
    facts = Facts(file_count=len(lines), count=None if lines else 0, is_partial=is_partial)
    return Result.succeeded(text, facts, output="\n".join(lines))


def matches(call: Call, text: str, listing: str) -> Result:
    """Return the result of a search, from lines as ripgrep prints them.

    Where one is not understood, the text is shown as it is.
    """
    lines, is_partial = _entries(listing)
    lines = [line for line in lines if line != "--"]
    searched = fields.text(call.arguments, "path")
    found = [_MATCH.fullmatch(line) for line in lines]
    paths = {match[1] or searched for match in found if match}
    hits = []
    for line, match in zip(lines, found, strict=True):
        if context := _context(line, paths, searched):
            hits.append(context)
        elif match:
            hits.append(hit(call, match[1] or searched, int(match[2]), match[3]))
        else:
            has_context = {"-A", "-B", "-C", "context", "multiline"} & call.arguments.keys()
            facts = Facts(count=None if has_context else len(lines), is_partial=is_partial)
            return Result.succeeded(text, facts, output=listing)
    return found_hits(text, hits, is_partial=is_partial)


def found_hits(text: str, hits: list[Hit], *, is_partial: bool = False) -> Result:
    facts = Facts(
        count=sum(bool(hit.spans) for hit in hits),
        file_count=len({hit.path for hit in hits}),
        hits=tuple(hits),
        is_partial=is_partial,
    )
    return Result.succeeded(text, facts, output=None if hits else "")


def hit(call: Call, path: str, line: int, text: str) -> Hit:
    """Return a matching line with the spans that matched.

    A log's pattern could take for ever to run, so only its plain words are looked for.
    """
    spans = []
    for word in fields.text(call.arguments, "pattern")[:500].split("|"):
        if _WORD.fullmatch(word) and (found := re.search(re.escape(word), text, re.IGNORECASE)):
            spans.append(found.span())
    return Hit(path, line, text, tuple(sorted(spans)) or ((0, 0),))


def _context(line: str, paths: set[str], searched: str) -> Hit | None:
    if searched in paths and (found := _CONTEXT.fullmatch(line)):
        return Hit(searched, int(found[1]), found[2])
    for dash in re.finditer(r"-(?=\d)", line[:500]):
        path = line[: dash.start()]
        if path in paths and (found := _CONTEXT.fullmatch(line, dash.end())):
            return Hit(path, int(found[1]), found[2])
    return None


def _entries(listing: str) -> tuple[list[str], bool]:
    lines = [] if _NOTHING.match(listing) else [line for line in listing.split("\n") if line]
    is_partial = bool(lines and _CUT.match(lines[-1]))
    return lines[:-1] if is_partial else lines, is_partial


def whole_file(path: str, content: str, kind: ChangeKind) -> FileChange:
    """Return the change for a file that was created or deleted."""
    sign = "+" if kind is ChangeKind.CREATED else "-"
    lines = tuple(sign + line for line in _lines(content))
    return FileChange(path, (Hunk(1, 1, lines),) if lines else (), kind)


def jsdiff_hunks(patch: list[Any]) -> tuple[Hunk, ...]:
    """Convert the hunks of the JavaScript `diff` package."""
    hunks = []
    for hunk in patch:
        lines = [line for line in fields.items(hunk, "lines") if isinstance(line, str)]
        signed = (line if line.startswith(_SIGNS) else f" {line}" for line in lines)
        old, new = (fields.count(hunk, start) or 1 for start in ("oldStart", "newStart"))
        if lines:
            hunks.append(Hunk(old, new, tuple(line.removesuffix("\r") for line in signed)))
    return tuple(hunks)


def unified_hunks(diff: str) -> tuple[Hunk, ...]:
    """Parse one file's unified diff."""
    hunks: list[tuple[int, int, list[str]]] = []
    for line in _lines(diff):
        if head := _HUNK.match(line):
            # An empty range is named by the line before it.
            hunks.append((int(head[1]) + bool(head[2]), int(head[3]) + bool(head[4]), []))
        elif hunks and line.startswith(_SIGNS):
            hunks[-1][2].append(line)
    return tuple(Hunk(old, new, tuple(lines)) for old, new, lines in hunks if lines)


def numbered_hunks(diff: str) -> tuple[Hunk, ...]:
    """Parse pi's diff, whose lines have a sign, a number and the text.

    Added lines have new numbers and the others old ones.
    """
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


def sources(links: list[Json]) -> tuple[Source, ...]:
    found = (Source(fields.text(link, "url"), fields.text(link, "title")) for link in links)
    return tuple(source for source in found if source.url)
