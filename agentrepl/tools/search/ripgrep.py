"""Matches an expression in named files: with `rg` if it is there and takes it, or with Python."""

import asyncio
import base64
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from agentrepl.core.calls import ToolError
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import find_program
from agentrepl.core.json_data import Json
from agentrepl.core.regex import lazy_regex
from agentrepl.core.text import valid_text
from agentrepl.tools.protocol import Context

MAX_LINE_CHARS = 500
_LEAD_CHARS = 100  # kept before the first match of a clipped line
_MAX_SPANS = 50
_MAX_RECORD_BYTES = 64 * 1024 * 1024
_BATCH_BYTES = 100_000  # of names on one command line
_RG_FLAGS = ("--no-config", "--no-messages", "--no-mmap", "--text", "--crlf", "--color=never")
_COUNT = lazy_regex(rb"\./([^\0]*)\0(\d+)\r?\n")
_NUMBERED = lazy_regex(rb"\./([^\0\n]*)\0\d+:.*\n")
_PIECE = lazy_regex(r"\\.|\n|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]")
_SPAN = lazy_regex(rb'"start":(\d+),"end":(\d+)')


class BadPattern(ToolError):
    """Says that a pattern is no regular expression."""


@frozen
class FoundLine:
    number: int
    text: str
    spans: tuple[tuple[int, int], ...]  # none in a line of context


class Matcher:
    """Runs one pattern over files, which are named from `folder`."""

    def __init__(
        self, context: Context, folder: Path, pattern: str, *, ignore_case: bool, multiline: bool
    ) -> None:
        self._context, self._folder = context, folder
        self._pattern = _PIECE.sub(_either_line_end, pattern)
        # A pattern that spells a line end can only be meant to span lines.
        self._spans_lines = multiline or self._pattern != pattern
        self._flags = [
            *["--ignore-case"] * ignore_case,
            *["--multiline"] * self._spans_lines,
            *["--multiline-dotall"] * multiline,
        ]
        self._rg = find_program("rg", context.workspace)

    async def count(self, names: Sequence[str]) -> dict[str, int]:
        """Count the matching lines of each file that has any."""
        counts: dict[str, int] = {}
        for batch in _batches(names):
            output = await self._count(batch)
            found = _COUNT.findall(output) or Counter(_NUMBERED.findall(output)).items()
            counts.update((os.fsdecode(name), int(count)) for name, count in found)
        return counts

    async def lines(
        self, names: Sequence[str], *, most: int, before: int, after: int
    ) -> dict[str, list[FoundLine]]:
        """Return the first `most` matching lines of each file, with their context."""
        found: dict[str, list[FoundLine]] = {name: [] for name in names}
        pending = bytearray()

        async def receive(data: bytes) -> None:
            # A record ends with its matches, of which a minified line can have a million.
            has_enough = pending.count(b',"end":', -16_384) > _MAX_SPANS
            if b"\n" in data or not (has_enough or len(pending) > _MAX_RECORD_BYTES):
                pending.extend(data)
            if b"\n" in data:
                for name, line in await asyncio.to_thread(_take_records, pending):
                    found[name].append(line)

        flags = [f"--max-count={most}", f"--before-context={before}", f"--after-context={after}"]
        for batch in _batches(names):
            await self._run(["--json", *flags], batch, receive)
        return found

    async def _count(self, names: Sequence[str]) -> bytes:
        output = bytearray()

        async def receive(data: bytes) -> None:
            output.extend(data)

        # Across lines `rg` counts matches, so there it lists their lines, with hardly any text.
        listing = ["--line-number", "--no-heading", "--max-columns=1"]
        code = await self._run(
            listing if self._rg and self._spans_lines else ["--count"], names, receive
        )
        # `rg` also gives 2, silently, when a file cannot be read.
        if code < 2 or (code == 2 and (not output or b"\0" in output)):
            return bytes(output)
        if self._rg:
            self._rg = None  # Python knows look-around, back-references and a bare `{`
            return await self._count(names)
        reason = output.decode(errors="replace").strip().rpartition("\n")[2][:200]
        if code > 2:
            raise ToolError(f"The search failed with exit code {code}. {reason}", "search failed")
        raise BadPattern(
            f"The pattern is not a valid regular expression: {reason}. To match one of "
            "( ) [ ] { } . * + ? | ^ $ literally, put a backslash before it.",
            f"bad pattern: {reason}",
        )

    async def _run(
        self, flags: list[str], names: Sequence[str], receive: Callable[[bytes], Awaitable[None]]
    ) -> int:
        flags = [*flags, *self._flags]
        if self._rg:
            argv = [self._rg, *_RG_FLAGS, "--with-filename", "--null", *flags, "--", self._pattern]
        else:
            script = str(Path(__file__).with_name("fallback_rg.py"))
            # argparse drops a `--` even where it is the pattern, so that comes after a mark.
            argv = [sys.executable, "-ISWignore", "-Xutf8", script, *flags, f"={self._pattern}"]
        process = await self._context.start_process(
            [*argv, *(f"./{name}" for name in names)], cwd=self._folder
        )
        try:
            while data := await process.read():
                await receive(data)
            return (await process.wait()).code
        finally:
            process.close()
            if process.exit is None:
                await process.end()


def _either_line_end(piece: re.Match[str]) -> str:
    return r"(?:\r?\n)" if piece[0] in ("\n", r"\n") else piece[0]


def _batches(names: Sequence[str]) -> Iterator[Sequence[str]]:
    start = size = 0
    for at, name in enumerate(names, 1):
        size += len(name) + 11
        if size > _BATCH_BYTES or at == len(names):
            yield names[start:at]
            start, size = at, 0


def _take_records(pending: bytearray) -> list[tuple[str, FoundLine]]:
    *records, rest = bytes(pending).split(b"\n")
    pending[:] = rest
    found = []
    for record in records:
        head, has_line, tail = record.partition(b',"submatches":[')
        if has_line and len(head) < _MAX_RECORD_BYTES:
            message = json.loads(head + b"}}")
            matches = islice(_SPAN.finditer(tail), _MAX_SPANS)
            spans = [(int(match[1]), int(match[2])) for match in matches]
            data = message["data"]
            name = os.fsdecode(_bytes(data["path"])).removeprefix("./")
            start = 0
            lines = _bytes(data["lines"]).removesuffix(b"\n").split(b"\n")
            for number, line in enumerate(lines, data["line_number"]):
                own = [(max(a - start, 0), min(b - start, len(line))) for a, b in spans]
                found.append((name, _line(number, line, message["type"], own)))
                start += len(line) + 1
    return found


def _bytes(value: Json) -> bytes:
    return os.fsencode(value["text"]) if "text" in value else base64.b64decode(value["bytes"])


def _line(number: int, data: bytes, kind: str, byte_spans: list[tuple[int, int]]) -> FoundLine:
    def decoded(part: bytes) -> str:
        return part.decode(errors="surrogateescape")

    data = data.removesuffix(b"\n").removesuffix(b"\r")
    text = valid_text(decoded(data))
    spans = []
    if kind == "match":
        spans = [
            (len(decoded(data[:start])), len(decoded(data[:end])))
            for start, end in byte_spans
            if start < min(end, len(data))
        ] or [(0, 0)]
    if len(text) <= MAX_LINE_CHARS:
        return FoundLine(number, text, tuple(spans))
    start = max(0, spans[0][0] - _LEAD_CHARS) if spans else 0
    end = start + MAX_LINE_CHARS
    lead = "…" if start else ""
    shift = len(lead) - start
    mark = f"{'…' if end < len(text) else ''} [clipped: the line has {len(text):,} characters]"
    kept = tuple((a + shift, min(b, end) + shift) for a, b in spans if a < end)
    return FoundLine(number, lead + text[start:end] + mark, kept)
