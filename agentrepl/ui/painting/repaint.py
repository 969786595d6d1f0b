"""The few bytes that turn the last frame into the next."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from prompt_toolkit.data_structures import Point

from agentrepl.render.cells import is_narrow
from agentrepl.ui.painting.runs import PLAIN, Run, Runs

_BLANK = Runs()
_SCROLL_BYTES = 24  # about what it takes to set a region, scroll it and let it go


def repaint(
    old: Sequence[Runs] | None, new: Sequence[Runs], columns: int, cursor: Point | None
) -> str:
    """`old` is None if the screen may hold anything. Wrapping must be off, and the style plain."""
    pen = _Pen(columns)
    shown = pen.scrolled(old, new) if old else [None] * len(new)
    edges = []
    for y, (before, after) in enumerate(zip(shown, new, strict=True)):
        if before is after:
            continue
        # A cluster that the terminal drew wider than we did may have spilled anywhere after it.
        if before is None or (before.key != after.key and (before.is_unsure or after.is_unsure)):
            pen.erase(0, y, columns)
            before = _BLANK
        if before.key != after.key:
            pen.change_body(y, before, after)
        if before.edge != after.edge and after.end < columns:
            edges.append((y, after.edge or (PLAIN, " ")))
    for y, (code, text) in edges:  # together, since they mostly share a style
        pen.write(y, (columns - 1, columns, code, text))
    return pen.finish(cursor)


def _best_scroll(old: Sequence[Runs], new: Sequence[Runs]) -> tuple[range, int] | None:
    """The lines to scroll and by how many, upwards, if that saves bytes."""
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
    region = range(moved[0] + min(0, by), moved[-1] + max(0, by) + 1)
    after = _scrolled(old, region, by)
    saved = sum(
        len(new[y].key) * ((after[y].key == new[y].key) - (old[y].key == new[y].key))
        for y in region
    )
    return (region, by) if saved > _SCROLL_BYTES else None


def _scrolled(lines: Sequence[Runs], region: range, by: int) -> list[Runs]:
    inside = [lines[y + by] if y + by in region else _BLANK for y in region]
    return [*lines[: region.start], *inside, *lines[region.stop :]]


def _in_common(old: str, new: str) -> int:
    """How many characters at the start are the same, if each of them is a cell."""
    if not is_narrow(new):
        return 0
    if new.startswith(old):
        return len(old)
    return next(
        (x for x, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), len(new)
    )


class _Pen:
    """Knows where the terminal's cursor is and what its style is, so as to send neither twice."""

    def __init__(self, columns: int) -> None:
        self._columns = columns
        self._sent: list[str] = []
        self._code = PLAIN
        self._x = self._y = -1

    def scrolled(self, old: Sequence[Runs], new: Sequence[Runs]) -> Sequence[Runs | None]:
        """Moves the lines that are still wanted to their new places. Returns the screen then."""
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
        if y != self._y:
            self._sent.append(f"\x1b[{y + 1};{x + 1}H" if x else f"\x1b[{y + 1}H")
        elif x != self._x:
            self._sent.append(f"\x1b[{x + 1}G")
        self._x, self._y = x, y

    def _use(self, code: str) -> None:
        if code != self._code:
            self._sent.append(code)
            self._code = code
