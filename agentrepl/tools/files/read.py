"""Implements read, which gives one page of a file, however large the file or its lines."""

import io
import os
from functools import partial
from pathlib import Path
from typing import BinaryIO, ClassVar, TextIO

from attrs import Factory, define, evolve, field

from agentrepl.core.calls import Facts, Result, ToolError
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import encodings
from agentrepl.core.fs.workspace import Workspace, display
from agentrepl.core.runtime.cancellation import Checkpoint, in_thread
from agentrepl.core.text import valid_text
from agentrepl.tools.files.excerpts import MAX_LINE_CHARS, outline
from agentrepl.tools.files.images import is_image, read_image
from agentrepl.tools.files.known_files import note_read
from agentrepl.tools.files.notebooks import is_notebook, read_notebook
from agentrepl.tools.files.paths import file_error, locate
from agentrepl.tools.files.pdfs import (
    ABOUT_PAGES,
    PDF,
    ProgressCallback,
    progress_callback,
    read_pdf,
)
from agentrepl.tools.protocol import Context
from agentrepl.tools.schema import about

MAX_LINES = 2000
MAX_PAGE_CHARS = 60_000
MAX_IMAGE_BYTES = 64_000_000
_BLOCK_CHARS = 256 * 1024
_REPEAT = "[Unchanged since you read these lines above.]"


@define
class _Page:
    lines: list[str] = Factory(list)
    has_more: bool = False
    is_clipped: bool = False


@frozen
class Read:
    """Read a file. Each line of text comes after its number and a tab, which are not part of the
    file. Returns up to 2000 lines and says how to go on; lines over 2000 characters are clipped.
    An image or a PDF is shown to you. A notebook (.ipynb) gives its cells and their outputs, and
    `offset` and `limit` count cells. Any other binary file gives its type and size. Read several
    files at once by making several calls in one response.
    """

    name: ClassVar[str] = "read"
    file_path: str = field(metadata=about("Absolute, or relative to the workspace root."))
    offset: int = field(default=1, metadata=about("The first line, counted from 1.", minimum=0))
    limit: int = field(default=MAX_LINES, metadata=about("How many lines.", minimum=1))
    pages: str = field(default="", metadata=about(ABOUT_PAGES))
    raw: bool = field(default=False, metadata=about("For a notebook: its JSON."))

    def effects(self, workspace: Workspace) -> Effects:
        return Effects(reads=(locate(workspace, self.file_path),))

    async def run(self, context: Context) -> Result:
        work = partial(self._read, context.workspace, progress_callback(context))
        path, result, digest = await in_thread(work)
        if not digest:
            return result
        is_unchanged = context.state.seen.get(path) == digest
        facts = result.facts
        part = range(facts.first_line or 1, (facts.last_line or 0) + 1)
        # Where there is no count of lines or cells, this was all that can be read.
        note_read(context.state, path, digest, part, facts.total_lines or 0, is_raw=self.raw)
        if is_unchanged and (earlier := self._earlier_call(context, path, result)):
            return evolve(result, text=_REPEAT, output=result.shown, refers_to=earlier)
        return result

    def _earlier_call(self, context: Context, path: Path, result: Result) -> str:
        """Return the id of a read of this file whose result is the same and is still sent."""
        if result.media or len(result.text) < 2 * len(_REPEAT):
            return ""
        for call in context.calls_answered_with(result.text):
            name = call.arguments.get("file_path")
            if call.name == self.name and name and locate(context.workspace, name) == path:
                return call.id
        return ""

    def _read(
        self, workspace: Workspace, report: ProgressCallback, checkpoint: Checkpoint
    ) -> tuple[Path, Result, bytes]:
        path = locate(workspace, self.file_path)
        try:
            with encodings.open_regular(path) as file:
                return path, *self._read_open(file, display(workspace, path), report, checkpoint)
        except OSError as error:
            raise file_error(workspace, path, error) from error

    def _read_open(
        self, file: BinaryIO, shown: str, report: ProgressCallback, checkpoint: Checkpoint
    ) -> tuple[Result, bytes]:
        size = os.fstat(file.fileno()).st_size
        is_whole = size <= encodings.MAX_WHOLE_BYTES
        data = file.read(encodings.MAX_WHOLE_BYTES if is_whole else _BLOCK_CHARS)
        digest = encodings.digest(data) if is_whole else b""
        first = max(self.offset, 1)
        if encodings.media_type(data) == PDF:
            return read_pdf(file, shown, self.pages, report, checkpoint), digest
        if is_image(data):
            if size > MAX_IMAGE_BYTES:
                message = f"{shown} is over {MAX_IMAGE_BYTES:,} bytes. Read a smaller copy."
                raise ToolError(message, "the image is too large")
            return read_image(data + file.read(MAX_IMAGE_BYTES), shown), digest
        wants_cells = is_whole and not self.raw and is_notebook(shown)
        if wants_cells and (cells := read_notebook(data, first, self.limit, checkpoint)):
            return cells, digest
        encoding = encodings.detect(data)
        if encoding is None:
            kind = encodings.media_type(data)
            text = f"{shown} is binary ({kind}, {size:,} bytes), so it cannot be shown as text."
            return Result.succeeded(text, Facts(media_type=kind, size_bytes=size)), digest
        total, text = None, ""
        if is_whole:
            text = encoding.decode_lossy(data)
            total = text.count("\n") + (text[-1:] not in ("", "\n"))
            file = io.BytesIO(data)
        file.seek(len(encoding.bom))
        with io.TextIOWrapper(file, encoding.codec, "replace", newline="\n") as stream:
            page = _page(stream, first, min(self.limit, MAX_LINES), checkpoint)
        if not page.lines and first > 1:
            has = "" if total is None else f", which has {total} lines"
            raise ToolError(f"offset {first} is past the end of {shown}{has}.", "past the end")
        is_cut = page.has_more and (len(page.lines) < self.limit or self.limit == MAX_LINES)
        rest = outline(text, first + len(page.lines) - 1, shown) if is_cut else ""
        return _result(page, first, total, rest), digest


def _page(stream: TextIO, first: int, limit: int, checkpoint: Checkpoint) -> _Page:
    page, chars = _Page(), 0
    ahead = io.StringIO(_skip(stream, first - 1, checkpoint), newline="\n")

    def readline(size: int) -> str:
        line = ahead.readline(size)
        return line if line.endswith("\n") else line + stream.readline(size - len(line))

    while line := readline(_BLOCK_CHARS):
        if len(page.lines) == limit or chars >= MAX_PAGE_CHARS:
            page.has_more = True
            break
        text = line[:-1].removesuffix("\r") if line.endswith("\n") else line
        length = len(text)
        while line and not line.endswith("\n") and length <= encodings.MAX_WHOLE_BYTES:
            checkpoint()
            line = readline(_BLOCK_CHARS)
            length += len(line.rstrip("\r\n"))
        is_endless = length > encodings.MAX_WHOLE_BYTES
        if length > MAX_LINE_CHARS:
            size = f"{'over ' if is_endless else ''}{length:,}"
            text = f"{text[:MAX_LINE_CHARS]}… [clipped: the line has {size} characters]"
            page.is_clipped = True
        page.lines.append(valid_text(text))
        chars += len(text) + 1
        if is_endless:
            page.has_more = True
            break
    return page


def _skip(stream: TextIO, lines: int, checkpoint: Checkpoint) -> str:
    """Pass over lines a block at a time, and return what was read beyond them."""
    while lines and (block := stream.read(_BLOCK_CHARS)):
        checkpoint()
        if block.count("\n") >= lines:
            return block.split("\n", lines)[-1]
        lines -= block.count("\n")
    return ""


def _result(page: _Page, first: int, total: int | None, outline_of_rest: str) -> Result:
    if not page.lines:
        return Result.succeeded("(the file is empty)", Facts(total_lines=0), output="")
    last = first + len(page.lines) - 1
    rows = [f"{number}\t{line}" for number, line in enumerate(page.lines, first)]
    if page.is_clipped:
        rows.append("[To see the rest of a clipped line, use grep, or cut -c in bash.]")
    if page.has_more:
        of = "" if total is None else f" of {total}"
        rows.append(f"[Lines {first}-{last}{of}. Go on with offset {last + 1}.]")
    if outline_of_rest:
        rows += ["[An outline of the rest:]", outline_of_rest]
    facts = Facts(first_line=first, last_line=last, total_lines=total if page.has_more else last)
    return Result.succeeded("\n".join(rows), facts, output="\n".join(page.lines) + "\n")
