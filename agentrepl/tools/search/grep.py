"""Implements grep, which searches the text of files."""

import asyncio
import os
import re
from collections.abc import Iterator
from enum import StrEnum
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import ClassVar

from attrs import evolve, field

from agentrepl.core.calls import Facts, Hit, Result, ToolError
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import encodings
from agentrepl.core.fs.walk import Globs, walk
from agentrepl.core.fs.workspace import Workspace, display
from agentrepl.core.runtime.cancellation import Checkpoint, in_thread
from agentrepl.tools.files.paths import file_error, locate
from agentrepl.tools.protocol import Context
from agentrepl.tools.schema import about
from agentrepl.tools.search.glob import withheld_note
from agentrepl.tools.search.ripgrep import BadPattern, FoundLine, Matcher
from agentrepl.tools.search.selection import globs_of_type, tracked_though_ignored

DEFAULT_RESULTS = 200
MAX_RESULTS = 1000
MAX_OFFSET = 10_000
MAX_CONTEXT_LINES = 100
MAX_TEXT_CHARS = 30_000
TIMEOUT_SECONDS = 60
_SNIFF_FIRST_BYTES = 256 * 1024
_SPECIAL = re.compile(r"[][(){}.*+?|^$\\]")
_AS_TEXT = "[The pattern is not a valid regular expression, so it was searched for as plain text.]"


class OutputMode(StrEnum):
    CONTENT = "content"
    FILES = "files_with_matches"
    COUNT = "count"


@frozen
class Grep:
    """Search the text of files with a regular expression (ripgrep's syntax). Returns each file's
    path, then line:text (line-text for context). Hidden files are searched. Binary files, .git,
    links and ignored files are not, unless path names them. Prefer this to grep or rg in bash.
    """

    name: ClassVar[str] = "grep"
    pattern: str = field(metadata=about(r"The expression. Escape literal brackets: foo\(."))
    path: str = field(default=".", metadata=about("A file or folder; the workspace by default."))
    glob: str = field(
        default="", metadata=about("Only such files: *.py, src/**/*.{ts,tsx}. !*.md leaves out.")
    )
    type: str = field(default="", metadata=about("A ripgrep type or an extension: py, rust."))
    output_mode: OutputMode = field(
        default=OutputMode.CONTENT,
        metadata=about("The lines (the default), the files' names, or a count for each file."),
    )
    ignore_case: bool = field(default=False, metadata=about("Ignore case.", key="-i"))
    numbered: bool = field(default=True, metadata=about("Line numbers; on by default.", key="-n"))
    after: int = field(default=0, metadata=about("Lines after a match.", key="-A", minimum=0))
    before: int = field(default=0, metadata=about("Lines before a match.", key="-B", minimum=0))
    around: int = field(default=0, metadata=about("Lines on both sides.", key="-C", minimum=0))
    context: int = field(default=0, metadata=about("The same as -C.", minimum=0))
    multiline: bool = field(default=False, metadata=about("Let . and matches span lines."))
    head_limit: int = field(
        default=DEFAULT_RESULTS,
        metadata=about(
            f"How many matches or files: {DEFAULT_RESULTS} by default, {MAX_RESULTS} at most.",
            minimum=0,
        ),
    )
    offset: int = field(default=0, metadata=about("How many to skip first.", minimum=0))

    def effects(self, workspace: Workspace) -> Effects:
        return Effects(reads=(locate(workspace, self.path),))

    async def run(self, context: Context) -> Result:
        if self.offset > MAX_OFFSET:
            raise ToolError(f"offset is at most {MAX_OFFSET}. Narrow the search.", "bad offset")
        target = locate(context.workspace, self.path)
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return await self._search_either_way(context, target)
        except TimeoutError:
            error = f"timed out after {TIMEOUT_SECONDS:g}s"
            advice = "Narrow path or glob, or use a simpler pattern."
            raise ToolError(f"The search {error}. {advice}", error) from None
        except OSError as error:
            raise file_error(context.workspace, target, error) from error

    async def _search_either_way(self, context: Context, target: Path) -> Result:
        """Search for the expression. If it is not valid but occurs as text, give those places."""
        try:
            return await self._search(context, target)
        except BadPattern:
            as_text = evolve(self, pattern=_SPECIAL.sub(r"\\\g<0>", self.pattern))
            result = await as_text._search(context, target)
            if not result.facts.count:
                raise
            return evolve(result, text=f"{_AS_TEXT}\n{result.text}")

    async def _search(self, context: Context, target: Path) -> Result:
        folder, names = await in_thread(partial(self._candidates, context.workspace, target))
        matcher = Matcher(
            context, folder, self.pattern, ignore_case=self.ignore_case, multiline=self.multiline
        )
        matched = await matcher.count(names)
        in_order = {name: matched[name] for name in names if name in matched}
        counts, withheld = await in_thread(partial(_readable, context, folder, in_order))
        limit = min(self.head_limit or MAX_RESULTS, MAX_RESULTS)
        hits: list[Hit] = []
        if self.output_mode is OutputMode.CONTENT:
            total = sum(counts.values())
            hits = await self._hits(matcher, counts, limit, context.workspace, folder)
            rows = list(self._rows(hits))
            given = sum(bool(hit.spans) for hit in hits)
        else:
            total = len(counts)
            rows = self._file_rows(counts, limit, context.workspace, folder)
            given = len(rows)
        facts = Facts(count=sum(counts.values()), file_count=len(counts), hits=tuple(hits))
        notes = self._notes(given, total, len(names)) + withheld_note(withheld)
        return Result.succeeded("\n".join(rows + notes), facts)

    def _candidates(
        self, workspace: Workspace, target: Path, checkpoint: Checkpoint
    ) -> tuple[Path, list[str]]:
        if not target.is_dir():
            if not _is_text(target):
                raise ToolError(f"{display(workspace, target)} is binary.", "binary file")
            return target.parent, [target.name]
        patterns = self._globs(display(workspace, target))
        unwanted = Globs(pattern[1:] for pattern in patterns if pattern.startswith("!"))
        wanted = Globs([pattern for pattern in patterns if not pattern.startswith("!")] or ["*"])
        of_type = Globs(globs_of_type(self.type, workspace)) if self.type else None
        tracked = tracked_though_ignored(target, workspace)
        skip, names = len(os.path.join(target, "")), []
        for entry in walk(target, workspace.root, wanted, checkpoint, tracked):
            name = entry.path[skip:]
            if of_type and not of_type.matches(entry.name):
                continue
            is_wanted = not (unwanted.start and unwanted.matches(name))
            if is_wanted and _is_worth_searching(entry):
                names.append(name)
        return target, names

    def _globs(self, folder: str) -> list[str]:
        """Split `glob` into patterns. One with a slash may start at `path` or at the root."""
        patterns = []
        for given in {self.glob, *re.findall(r"(?:\{[^}]*\}|[^\s,])+", self.glob)} - {""}:
            sign, pattern = ("!", given[1:]) if given.startswith("!") else ("", given)
            if pattern.endswith("/"):
                pattern = pattern + "**" if "/" in pattern[:-1] else f"**/{pattern}**"
            patterns.append(sign + pattern)
            if pattern.startswith(folder + "/"):
                patterns.append(f"{sign}.{pattern.removeprefix(folder)}")
        return patterns

    @property
    def _margins(self) -> tuple[int, int]:
        both = self.around or self.context
        before, after = self.before or both, self.after or both
        return min(before, MAX_CONTEXT_LINES), min(after, MAX_CONTEXT_LINES)

    async def _hits(
        self, matcher: Matcher, counts: dict[str, int], limit: int, space: Workspace, folder: Path
    ) -> list[Hit]:
        wanted, passed = {}, 0
        for name, count in counts.items():
            start, stop = max(0, self.offset - passed), min(count, self.offset + limit - passed)
            if start < stop:
                wanted[name] = slice(start, stop)
            passed += count
        before, after = self._margins
        most = max((part.stop for part in wanted.values()), default=0)
        found = await matcher.lines(list(wanted), most=most + after, before=before, after=after)
        hits: list[Hit] = []
        chars = 0
        for name, part in wanted.items():
            path = display(space, folder / name)
            chars += len(path) + 2
            for group in _groups(found[name], part, before, after):
                if chars >= MAX_TEXT_CHARS:
                    return hits
                hits += [Hit(path, line.number, line.text, line.spans) for line in group]
                chars += sum(len(line.text) + 8 for line in group)
        return hits

    def _rows(self, hits: list[Hit]) -> Iterator[str]:
        for nth, (path, in_file) in enumerate(groupby(hits, lambda hit: hit.path)):
            yield "\n" * bool(nth) + path
            expected = None
            for hit in in_file:
                if expected not in (None, hit.line) and any(self._margins):
                    yield "--"
                expected, mark = hit.line + 1, ":" if hit.spans else "-"
                yield f"{hit.line if self.numbered else ''}{mark}{hit.text}"

    def _file_rows(
        self, counts: dict[str, int], limit: int, workspace: Workspace, folder: Path
    ) -> list[str]:
        rows, chars = [], 0
        for name in list(counts)[self.offset : self.offset + limit]:
            count = f":{counts[name]}" if self.output_mode is OutputMode.COUNT else ""
            rows.append(display(workspace, folder / name) + count)
            if (chars := chars + len(rows[-1]) + 1) >= MAX_TEXT_CHARS:
                break
        return rows

    def _notes(self, given: int, total: int, searched: int) -> list[str]:
        things = "matches" if self.output_mode is OutputMode.CONTENT else "files"
        end = self.offset + given
        if not searched:
            return ["No file to search: check path, glob and type. Ignored files are left out."]
        if not total:
            return ["No matches."]
        if not given:
            return [f"There are {total:,} {things}, and none after offset {self.offset}."]
        if end < total:
            advice = f"Narrow the search, or go on with offset {end}."
            return [f"[{self.offset + 1}-{end} of {total:,} {things}. {advice}]"]
        return []


def _groups(
    lines: list[FoundLine], part: slice, before: int, after: int
) -> Iterator[list[FoundLine]]:
    """Yield each wanted match with its context. Context holds no spans, even where it matches."""
    places = [at for at, line in enumerate(lines) if line.spans][part]
    done = 0
    for at, following in zip(places, [*places[1:], len(lines)], strict=False):
        start, stop = max(done, at - before), min(following, at + after + 1)
        yield [
            line if line is lines[at] else FoundLine(line.number, line.text, ())
            for line in lines[start:stop]
        ]
        done = stop


def _is_text(path: Path | str) -> bool:
    with encodings.open_regular(path) as file:
        return encodings.detect(file.read(encodings.SNIFF_BYTES)) is not None


def _is_worth_searching(entry: os.DirEntry[str]) -> bool:
    """Tell whether an entry is a file that may hold text.

    Opening every file would cost more than the search, so small ones are judged afterwards.
    """
    try:
        is_file = entry.is_file(follow_symlinks=False)
        return is_file and (entry.stat().st_size < _SNIFF_FIRST_BYTES or _is_text(entry.path))
    except OSError:
        return False


def _readable(
    context: Context, folder: Path, counts: dict[str, int], checkpoint: Checkpoint
) -> tuple[dict[str, int], int]:
    """Return the counts of the text files that the call may read, and how many it may not."""
    kept, withheld = {}, 0
    for name, count in counts.items():
        checkpoint()
        path = folder / name
        try:
            if not context.may_read(path):
                withheld += 1
            elif _is_text(path):
                kept[name] = count
        except OSError:
            continue
    return kept, withheld
