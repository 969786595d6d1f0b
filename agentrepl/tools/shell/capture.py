"""Keeps what a command prints in flat memory: its head and tail, with the whole in a file."""

import copy
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from agentrepl.core.calls import LiveOutput
from agentrepl.core.escapes import Cleaner, without_colours
from agentrepl.core.frozen import frozen

HEAD_CHARS = 10_000
TAIL_CHARS = 20_000
MAX_SAVED_BYTES = 16 * 1024 * 1024
LIVE_LINES = 200
LIVE_CHARS = 16_000
_MIN_HIDDEN_CHARS = 4  # hiding an answer such as `y` would garble all the rest

_HALF_A_COLOUR = re.compile(r"\x1b(?:\[[0-9;:]*)?\Z")
_SLACK_CHARS = 80  # more than the longest colour sequence


class OutputFilter(Protocol):
    """Takes secrets out of a command's output before any of it is kept."""

    def feed(self, text: str) -> str:
        """Return the next piece of output without its secrets."""

    def take_note(self) -> str:
        """Say what was withheld since the last note. The note is empty if nothing was."""


@frozen
class CapturedOutput:
    text: str  # for the model
    output: str  # for the user
    output_file: str | None
    total_lines: int
    is_partial: bool


class Capture:
    """Keeps one command's output, cleaned: with colours for the user, and plain for the model."""

    def __init__(
        self, new_file: Callable[[], Path], output_filter: OutputFilter | None = None
    ) -> None:
        self._filter = output_filter
        self._new_file = new_file
        self._cleaner = Cleaner()
        # They are one until a colour comes: the model reads and searches a file that has none.
        self._coloured = self._plain = _OutputBuffer(new_file)
        self._whole: Capture | None = None
        self._typed: list[str] = []

    def keep_whole(self) -> None:
        """Keep all of the output for a job's row, whatever is taken. Call it before a `take`."""
        self._whole = whole = Capture(self._new_file)
        whole._coloured = whole._plain = self._plain.fork()
        if self._coloured is not self._plain:
            whole._coloured = self._coloured.fork()

    def hide(self, typed: str) -> None:
        """Keep what the user typed out of the output, in case the program echoes it."""
        if len(typed := typed.strip()) >= _MIN_HIDDEN_CHARS:
            self._typed.append(typed)

    def feed(self, data: bytes) -> None:
        self._add(self._cleaner.feed(data))

    def finish(self) -> None:
        self._cleaner.finish()

    def live(self, screen: str = "") -> LiveOutput:
        """Return the last lines so far, and then a terminal's `screen`, for a running row."""
        kept, screen = self._whole or self, self._masked(screen)
        text = kept._coloured.tail + self._cleaner.peek() + screen
        lines = _last(text, LIVE_CHARS).removesuffix("\n").rsplit("\n", LIVE_LINES)
        is_mid_line = bool(without_colours(text.rpartition("\n")[2]))
        total_lines = kept._plain.newlines + screen.count("\n") + is_mid_line
        return LiveOutput("\n".join(lines[-LIVE_LINES:]), total_lines)

    def unread(self, screen: str = "") -> str:
        """Return the end of what `take` would, with a terminal's `screen`, and leave it there."""
        return self._plain.tail + without_colours(self._cleaner.peek()) + self._masked(screen)

    def whole(self) -> CapturedOutput:
        """Return all that was printed, after `keep_whole`. Call it at the end."""
        self._add(self._cleaner.flush())
        return (self._whole or self)._output()

    def take(self) -> CapturedOutput:
        """Return what was printed since the last `take`."""
        self._add(self._cleaner.flush())
        output = self._output()
        self._coloured = self._plain = _OutputBuffer(self._new_file)
        return output

    def _output(self) -> CapturedOutput:
        coloured, plain = self._coloured, self._plain
        if plain.path is None:
            rest = "The rest could not be saved: run it again with a filter"
        else:
            saved = f"The first {MAX_SAVED_BYTES >> 20} MB are" if plain.is_partial else "All is"
            rest = f"{saved} in {plain.path}: use read or grep on it"
        return CapturedOutput(
            text=plain.joined(f". {rest}"),
            output=coloured.joined(""),
            output_file=str(coloured.path) if coloured.path else None,
            total_lines=plain.newlines + (plain.tail[-1:] not in ("", "\n")),
            is_partial=coloured.is_partial,
        )

    def withheld_note(self) -> str:
        """Say what the filter has taken out since the last note."""
        return self._filter.take_note() if self._filter else ""

    def _masked(self, text: str) -> str:
        for typed in self._typed:
            text = text.replace(typed, "[typed by the user]")
        return self._filter.feed(text) if self._filter and text else text

    def _add(self, text: str) -> None:
        if text := self._masked(text):
            if self._whole:
                self._whole._add(text)
            newlines, plain = text.count("\n"), without_colours(text)
            if self._coloured is self._plain and plain != text:
                self._coloured = self._plain.fork()
            if self._coloured is not self._plain:
                self._coloured.add(text, newlines)
            self._plain.add(plain, newlines)


class _OutputBuffer:
    """Holds the head and the tail of a text, and saves it to a file once it is too long."""

    def __init__(self, new_file: Callable[[], Path]) -> None:
        self._new_file = new_file
        self._head = ""
        self._chars = 0
        self._saved_bytes = 0
        self.tail = ""  # everything, until there is too much
        self.newlines = 0
        self.path: Path | None = None
        self.is_partial = False

    def add(self, text: str, newlines: int) -> None:
        self._chars += len(text)
        self.newlines += newlines
        self.tail += text
        if self._chars <= HEAD_CHARS + TAIL_CHARS:
            return
        if not self._head:
            self._head, text = self.tail[:HEAD_CHARS], self.tail
        self.tail = self.tail[-TAIL_CHARS - _SLACK_CHARS :]
        if not self.is_partial:
            self._save(text)

    def fork(self) -> "_OutputBuffer":
        """Return a copy that goes its own way from here. A file that is full stays shared."""
        other = copy.copy(self)
        if self.path and not self.is_partial:
            try:
                other.path = self._new_file()
                shutil.copyfile(self.path, other.path)
            except OSError:
                other.path, other.is_partial = None, True
        return other

    def joined(self, advice: str) -> str:
        """Return the text, or its two ends around a note of what was cut, with `advice` in it."""
        if not self._head:
            return self.tail
        head, tail = _first(self._head), _last(self.tail, TAIL_CHARS)
        first, last = head.count("\n") + 1, self.newlines - tail.count("\n")
        chars = self._chars - len(head) - len(tail)
        where = f"lines {first}-{last}" if last > first else f"line {first}"
        head = head.removesuffix("\n")
        return f"{head}\n[… {chars:,} characters cut ({where}){advice} …]\n{tail}"

    def _save(self, text: str) -> None:
        data, room = text.encode(), MAX_SAVED_BYTES - self._saved_bytes
        if len(data) > room:
            self.is_partial = True
            data = _HALF_A_COLOUR.sub("", data[:room].decode(errors="ignore")).encode()
        try:
            self.path = self.path or self._new_file()
            with self.path.open("ab") as file:
                self._saved_bytes += file.write(data)
        except OSError:
            self.path, self.is_partial = None, True


def _first(head: str) -> str:
    """Cut at the end of a line if one is near, and never inside a colour sequence."""
    end = head.rfind("\n", len(head) // 2)
    return head[: end + 1] if end >= 0 else _HALF_A_COLOUR.sub("", head)


def _last(text: str, chars: int) -> str:
    start = len(text) - chars
    if start <= 0:
        return text
    newline = text.find("\n", start - 1, start + chars // 2)
    if newline >= 0:
        return text[newline + 1 :]
    escape = text.rfind("\x1b", max(0, start - _SLACK_CHARS), start)
    return text[max(start, text.find("m", escape) + 1) if escape >= 0 else start :]
