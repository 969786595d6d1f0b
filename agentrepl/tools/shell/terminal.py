"""Reads what a job in a pseudo-terminal prints as a terminal would show it."""

from collections.abc import Callable

import pyte

from agentrepl.tools.shell.process import TERMINAL_COLUMNS, TERMINAL_LINES


class JobTerminal:
    """Turns a program's output into lines of text: those that scroll away, and the screen's.

    `on_text` is given each line that scrolls away, unless `take_screen` has given it already.
    `reply` is given what a terminal would answer, as when asked where its cursor is.
    """

    def __init__(self, on_text: Callable[[str], None], reply: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._screen = _Screen(self._scroll, reply)
        self._stream = pyte.ByteStream(self._screen)
        self._taken: list[str] = []  # the screen's rows at the last `take_screen`
        self._wrapped = ""  # the start of a line whose end is still on the screen

    @property
    def is_at_prompt(self) -> bool:
        return self._screen.cursor.x > 0

    def feed(self, data: bytes) -> None:
        try:
            self._stream.feed(data)
        except (TypeError, ValueError, LookupError):  # pyte trips on some private sequences
            self._stream = pyte.ByteStream(self._screen)

    def peek_screen(self) -> str:
        """Return the screen from the first line that has changed since the last `take_screen`."""
        rows = self._rows()
        same = zip(rows, self._taken, strict=False)
        start = next((y for y, (new, old) in enumerate(same) if new != old), len(self._taken))
        while 0 < start < len(rows) and _is_wrapped(rows[start - 1]):
            start -= 1
        text = "".join(row if _is_wrapped(row) else f"{row}\n" for row in rows[start:])
        text = (self._wrapped + text).replace("\0", "")
        return text + "\n" * (text[-1:] not in ("", "\n"))

    def take_screen(self) -> str:
        text = self.peek_screen()
        self._taken, self._wrapped = self._rows(), ""
        return text

    def _rows(self) -> list[str]:
        rows = [self._row(y) for y in range(TERMINAL_LINES)]
        while rows and not rows[-1]:
            rows.pop()
        return rows

    def _row(self, y: int) -> str:
        """Return a row without its trailing blanks, but for those that a prompt ends with."""
        cells, cursor = self._screen.buffer[y], self._screen.cursor
        text = "".join(cells[x].data for x in range(max(cells, default=-1) + 1))
        if TERMINAL_COLUMNS - 1 in cells and text[-2:].strip():
            return text.ljust(TERMINAL_COLUMNS, "\0")  # wide characters leave it short
        return text[: max(len(text.rstrip()), cursor.x if cursor.y == y else 0)]

    def _scroll(self) -> None:
        row = self._row(0)
        is_known = self._taken[:1] == [row] and not self._wrapped
        del self._taken[:1]
        if _is_wrapped(row) and len(self._wrapped) < TERMINAL_COLUMNS * TERMINAL_LINES:
            self._wrapped += "" if is_known else row
        elif not is_known:
            line, self._wrapped = self._wrapped + row, ""
            self._on_text(line.replace("\0", "") + "\n")


def _is_wrapped(row: str) -> bool:
    """Tell whether a row is full. It is joined to the next, so a secret is found across both."""
    return len(row) >= TERMINAL_COLUMNS


class _Screen(pyte.Screen):
    def __init__(self, before_scroll: Callable[[], None], reply: Callable[[str], None]) -> None:
        super().__init__(TERMINAL_COLUMNS, TERMINAL_LINES)
        self._before_scroll = before_scroll
        self._reply = reply

    def index(self) -> None:
        if self.cursor.y == self.lines - 1 and not (self.margins and self.margins.top):
            self._before_scroll()
        super().index()

    def write_process_input(self, data: str) -> None:
        self._reply(data)
