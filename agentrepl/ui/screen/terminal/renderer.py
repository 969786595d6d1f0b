"""This module paints the alternate screen line by line.

prompt_toolkit's own renderer compares cell by cell, and writes every line again after a scroll.
"""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Point, Size
from prompt_toolkit.layout import Layout
from prompt_toolkit.layout.screen import WritePosition
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.renderer import Renderer
from prompt_toolkit.styles import BaseStyle

from agentrepl.ui.screen.terminal.canvas import LineScreen
from agentrepl.view.text.cells import clusters, cut, is_narrow, width
from agentrepl.view.text.fragments import Fragment, Line

PLAIN = "\x1b[m"
_INDENT = " " * 4  # longer than it takes to name a column
_COLOUR_ALONE = re.compile(r"\x1b\[0;38;(2;\d+;\d+|5);\d+m")
_REMEMBERED_LINES = 512

Run = tuple[int, int, str, str]  # its first column, the one after its last, its code, its text
_SCROLL_BYTES = 24  # about what it takes to set a region, scroll it and let it go


class Runs(NamedTuple):
    """Holds one encoded line.

    The last column is kept apart, since a scrollbar there does not move with the text.
    """

    body: tuple[Run, ...] = ()  # with no gap, and without the blanks at the end
    edge: tuple[str, str] | None = None  # its code and its text
    key: str = ""  # equal if the bodies are, and about as long as their bytes
    is_unsure: bool = False  # it has a cluster whose width terminals disagree about

    @property
    def end(self) -> int:
        return self.body[-1][1] if self.body else 0


class Encoder:
    """Turns lines into `Runs`, for one width, style and colour depth."""

    def __init__(self, columns: int, style: BaseStyle, depth: ColorDepth) -> None:
        self.runs = lru_cache(_REMEMBERED_LINES)(self._runs)
        self._columns = columns
        self._style = style
        self._depth = depth
        self._codes: dict[str, str] = {}
        self._showing: set[str] = set()  # the codes that show on a space

    def _runs(self, line: tuple[Fragment, ...]) -> Runs:
        whole = "".join([text for _, text in line])
        is_simple = is_narrow(whole)
        if not is_simple or len(whole) > self._columns:
            line = tuple(cut(line, 0, self._columns))
        body: list[Run] = []
        column, is_unsure = 0, False
        for code, text in self._merged(line):
            if is_simple:
                body.append((column, column := column + len(text), code, text))
                continue
            for piece in _pieces(text):
                body.append((column, column := column + width(piece), code, piece))
                is_unsure = is_unsure or _is_joined(piece)
        edge = None
        if body and column == self._columns and (is_simple or _ends_narrow(body[-1][3])):
            start, stop, code, text = body.pop()
            edge = code, text[-1]
            if text[:-1]:
                body.append((start, stop - 1, code, text[:-1]))
        self._trim(body)
        if edge and edge[1] == " " and edge[0] not in self._showing:
            edge = None
        return Runs(tuple(body), edge, "".join([run[2] + run[3] for run in body]), is_unsure)

    def _merged(self, line: tuple[Fragment, ...]) -> list[tuple[str, str]]:
        """Join neighbouring fragments that have the same code.

        Spaces that look the same in either style go on in the one before them.
        """
        merged: list[tuple[str, str]] = []
        last, last_shows = "", True
        for style, text in line:
            if not text:
                continue
            code = self._codes.get(style) or self._code(style)
            shows, text = code in self._showing, text.replace("\x1b", "?")
            if code == last or not (shows or last_shows or text.strip(" ")):
                merged[-1] = last, merged[-1][1] + text
            else:
                merged.append((code, text))
                last, last_shows = code, shows
        return merged

    def _trim(self, body: list[Run]) -> None:
        while body and body[-1][3][-1] == " " and body[-1][2] not in self._showing:
            start, stop, code, text = body.pop()
            if kept := text.rstrip(" "):
                body.append((start, stop - len(text) + len(kept), code, kept))

    def _code(self, style: str) -> str:
        attrs, sent = self._style.get_attrs_for_style_str(style), io.StringIO()
        output = Vt100_Output(sent, lambda: Size(1, 1))
        output.set_attributes(attrs, self._depth)
        output.flush()
        code = self._codes[style] = sent.getvalue().replace("\x1b[0m", PLAIN)
        if code != PLAIN and (attrs.bgcolor or attrs.reverse or attrs.underline or attrs.strike):
            self._showing.add(code)
        return code


def _is_joined(text: str) -> bool:
    """Return whether a run is one cluster of several code points, such as a joined emoji."""
    return not is_narrow(text) and len(next(iter(clusters(text)))[0]) > 1


def _ends_narrow(text: str) -> bool:
    return not _is_joined(text) and width(text[-1]) == 1


def _pieces(text: str) -> list[str]:
    """Split text so that each joined cluster is a piece of its own."""
    pieces = [""]
    for cluster, _ in clusters(text):
        if len(cluster) == 1:
            pieces[-1] += cluster
        else:
            pieces += [cluster, ""]
    return [piece for piece in pieces if piece]


_BLANK = Runs()


def repaint(
    old: Sequence[Runs] | None, new: Sequence[Runs], columns: int, cursor: Point | None
) -> str:
    """Return the text and escape codes that turn the `old` screen into the `new` one.

    `old` is None if the screen may hold anything. Wrapping must be off, and the style plain.
    """
    writer = _TerminalWriter(columns)
    shown = writer.scrolled(old, new) if old else [None] * len(new)
    edges = []
    for y, (before, after) in enumerate(zip(shown, new, strict=True)):
        if before is after:
            continue
        # A cluster that the terminal drew wider than we did may have spilled anywhere after it.
        if before is None or (before.key != after.key and (before.is_unsure or after.is_unsure)):
            writer.erase(0, y, columns)
            before = _BLANK
        if before.key != after.key:
            writer.change_body(y, before, after)
        if before.edge != after.edge and after.end < columns:
            edges.append((y, after.edge or (PLAIN, " ")))
    for y, (code, text) in edges:  # together, since they mostly share a style
        writer.write(y, (columns - 1, columns, code, text))
    return writer.finish(cursor)


def _best_scroll(old: Sequence[Runs], new: Sequence[Runs]) -> tuple[range, int] | None:
    """Return which lines to scroll and how far upwards, or None if that saves no bytes."""
    changed = [y for y, line in enumerate(new) if line.key != old[y].key]
    if len(changed) < 2:
        return None
    places = defaultdict(list)
    for y in changed:
        places[old[y].key].append(y)
    savings = Counter[int]()
    for y in changed:
        if key := new[y].key:
            for source in places.get(key, ()):
                savings[source - y] += len(key)
    if not savings:
        return None
    by = max(savings, key=savings.__getitem__)
    moved = [y for y in changed if 0 <= y + by < len(old) and old[y + by].key == new[y].key != ""]
    if by > 0 and (y := moved[-1] + 1) + by < len(old) and _has_grown(old[y + by], new[y]):
        moved.append(y)
    region = range(moved[0] + min(0, by), moved[-1] + max(0, by) + 1)
    after = _scrolled(old, region, by)
    saved = sum(
        len(new[y].key) * ((after[y].key == new[y].key) - (old[y].key == new[y].key))
        for y in region
    )
    return (region, by) if saved > _SCROLL_BYTES else None


def _has_grown(old: Runs, new: Runs) -> bool:
    """Return whether a line may be the other one with more text, as the last of an answer is."""
    return bool(old.key) and new.key.startswith(old.key[: len(old.key) // 2 + 1])


def _scrolled(lines: Sequence[Runs], region: range, by: int) -> list[Runs]:
    inside = [lines[y + by] if y + by in region else _BLANK for y in region]
    return [*lines[: region.start], *inside, *lines[region.stop :]]


def _in_common(old: str, new: str) -> int:
    """Count the characters that are the same at the start, if each of them is a cell."""
    if not is_narrow(new):
        return 0
    if new.startswith(old):
        return len(old)
    return next(
        (x for x, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), len(new)
    )


@lru_cache(maxsize=256)
def _change_of_style(old: str, new: str) -> str:
    """Return the new code, less the reset that it begins with if that would undo nothing."""
    is_covered = old == PLAIN or (_COLOUR_ALONE.fullmatch(old) and _COLOUR_ALONE.fullmatch(new))
    return new.replace("[0;", "[", 1) if is_covered else new


class _TerminalWriter:
    """Tracks the terminal's cursor and style, so as to send neither twice."""

    def __init__(self, columns: int) -> None:
        self._columns = columns
        self._sent: list[str] = []
        self._code = PLAIN
        self._x = self._y = -1

    def scrolled(self, old: Sequence[Runs], new: Sequence[Runs]) -> Sequence[Runs | None]:
        """Move the lines that are still wanted to their new places, and return that screen."""
        scroll = _best_scroll(old, new)
        if scroll is None:
            return old
        region, by = scroll
        # Line feeds and reverse indexes, because the Linux console lacks SU and SD.
        steps = f"\x1b[{region.stop}H" + "\n" * by
        if by < 0:
            steps = f"\x1b[{region.start + 1}H" + "\x1bM" * -by
        self._sent.append(f"\x1b[{region.start + 1};{region.stop}r{steps}\x1b[r")
        return _scrolled(old, region, by)

    def change_body(self, y: int, old: Runs, new: Runs) -> None:
        there = {run[0]: run for run in old.body}
        for run in new.body:
            start, stop, code, text = run
            before = there.get(start)
            if before == run:
                continue
            same = _in_common(before[3], text) if before and before[2] == code else 0
            if code == PLAIN and start >= old.end and text.startswith(_INDENT):
                same = len(text) - len(text.lstrip(" "))  # those cells are blank already
            if same < len(text):
                self.write(y, (start + same, stop, code, text[same:]))
        if new.end < old.end:
            self.erase(new.end, y, old.end)

    def write(self, y: int, run: Run) -> None:
        start, stop, code, text = run
        self._move(start, y)
        self._use(code)
        self._sent.append(text)
        self._x = stop
        # Terminals disagree about other widths, so the next run starts from where we say.
        if stop >= self._columns or not is_narrow(text):
            self._y = -1

    def erase(self, start: int, y: int, stop: int) -> None:
        self._move(start, y)
        self._use(PLAIN)  # or the blanks would take the background
        self._sent.append("\x1b[K" if stop >= self._columns else f"\x1b[{stop - start}X")

    def finish(self, cursor: Point | None) -> str:
        self._use(PLAIN)
        if cursor:
            self._move(cursor.x, cursor.y)
        return "".join(self._sent)

    def _move(self, x: int, y: int) -> None:
        if x == 0 and y > 0 and y == self._y + 1:
            self._sent.append("\x1b[E")
        elif y != self._y:
            self._sent.append(f"\x1b[{y + 1};{x + 1}H" if x else f"\x1b[{y + 1}H")
        elif x != self._x:
            self._sent.append(f"\x1b[{x + 1}G")
        self._x, self._y = x, y

    def _use(self, code: str) -> None:
        if code != self._code:
            self._sent.append(_change_of_style(self._code, code))
            self._code = code


class LineRenderer(Renderer):
    """Takes the place of an application's `usual` renderer. The layout must draw with `Canvas`."""

    def __init__(self, usual: Renderer) -> None:
        self.has_screen = False
        self._has_mouse = False
        self._look: object = None
        self._encoder: Encoder | None = None
        self._lines: list[Line] = []
        self._shown: list[Runs] | None = None
        super().__init__(usual.style, usual.output, True, usual.mouse_support)

    def render(self, app: Application[Any], layout: Layout, is_done: bool = False) -> None:
        output, size = self.output, self.output.get_size()
        screen = LineScreen(size.rows)
        whole = WritePosition(0, 0, size.columns, size.rows)
        self._take_screen()
        layout.container.write_to_screen(screen, self.mouse_handlers, whole, "", False, None)
        screen.draw_all_floats()
        runs = self._encoded(app, size, screen.lines)
        old, cursor = self._shown, screen.cursor
        if old is None:
            output.reset_attributes()
            output.disable_autowrap()
            output.write_raw("\x1b[r")
        # Without synchronized output, the cursor would be seen on its way to the other lines.
        if not (old and cursor and old[: cursor.y] == runs[: cursor.y]):
            output.hide_cursor()
        output.write_raw(repaint(old, runs, size.columns, cursor))
        self._lines, self._shown = screen.lines, runs
        if cursor:
            output.show_cursor()
        output.flush()
        if is_done:
            self.reset()

    def erase(self, leave_alternate_screen: bool = True) -> None:
        """Forget what is shown, and leave the alternate screen unless this is a resize.

        After a resize, the next frame covers whatever is left.
        """
        self._shown = None
        if leave_alternate_screen:
            self.reset()

    def clear(self) -> None:
        """Have the next frame write every line, as Ctrl-L asks."""
        self._shown = None

    def reset(self, *arguments: Any, **options: Any) -> None:
        """Give the terminal back."""
        output = self.output
        if self.has_screen:
            self.has_screen, self._shown = False, None
            output.write_raw("\x1b[H\x1b[J")  # for a terminal that has only the one screen
            output.enable_autowrap()
            output.quit_alternate_screen()
            if self._has_mouse:
                output.disable_mouse_support()
            output.disable_bracketed_paste()
        super().reset(*arguments, **options)

    def _take_screen(self) -> None:
        if not self.has_screen:
            self.has_screen, self._has_mouse = True, self.mouse_support()
            self.output.enter_alternate_screen()
            self.output.enable_bracketed_paste()
            self.output.reset_cursor_key_mode()
            if self._has_mouse:
                self.output.enable_mouse_support()

    def _encoded(self, app: Application[Any], size: Size, lines: list[Line]) -> list[Runs]:
        look = size, self.style.invalidation_hash(), app.color_depth
        if self._encoder is None or look != self._look:
            self._look, self._shown = look, None
            self._encoder = Encoder(size.columns, self.style, app.color_depth)
        encode = self._encoder.runs
        if self._shown is None:
            return [encode(tuple(line)) for line in lines]
        return [
            runs if line is before else encode(tuple(line))
            for line, before, runs in zip(lines, self._lines, self._shown, strict=True)
        ]
