"""Reading the transcript: the keys that move through it, and how the cursor is drawn."""

from agentrepl.drawing.outline import Outline
from agentrepl.render.cells import pad
from agentrepl.render.fragments import Line, restyle
from agentrepl.render.glyphs import Glyphs
from agentrepl.transcript.items import Entry, Row, Stack
from agentrepl.transcript.transcript import Transcript
from agentrepl.ui.focus import Focus, Scope
from agentrepl.ui.keys import Count, Key
from agentrepl.ui.places import GAP, Shown
from agentrepl.ui.viewport import Viewport


class Browser:
    def __init__(
        self, transcript: Transcript, outline: Outline, viewport: Viewport, focus: Focus
    ) -> None:
        self._transcript = transcript
        self._outline = outline
        self._viewport = viewport
        self._focus = focus

    def begin(self) -> None:
        self._focus.open(Scope.BROWSE)
        self._viewport.begin_browsing(self._newest_call())

    def end(self) -> None:
        self._focus.back_to_prompt()
        self._viewport.end_browsing()

    def keys(self, count: Count) -> list[Key]:
        view = self._viewport
        return [
            Key("next_item", ("j", "down"), "next item", lambda: view.step(count())),
            Key("previous_item", ("k", "up"), "previous item", lambda: view.step(-count())),
            Key(
                "first_item",
                ("gg", "home"),
                "first item",
                lambda: view.select(self._outline.first()),
            ),
            Key("last_item", ("G", "end"), "last item, and follow what comes", view.follow),
            Key("toggle", ("enter", "space"), "expand, or fold back", view.toggle),
            Key("close", ("esc",), "fold back the row; else back to the prompt", self._close),
            Key("prompt", ("i",), "back to the prompt", self.end),
        ]

    def click(self, y: int) -> None:
        if place := self._viewport.place_at(y):
            self._focus.open(Scope.BROWSE)
            self._viewport.point_at(place.entry)
            self._viewport.toggle()

    def draw(self, width: int, height: int, glyphs: Glyphs) -> list[Line]:
        if not self._focus.is_open(Scope.BROWSE) and self._viewport.cursor:
            self._viewport.end_browsing()
        cells = max(1, width - 1)
        return [
            self._with_cursor(shown, cells, glyphs) if shown else ()
            for shown in self._viewport.frame(cells, height)
        ]

    def _with_cursor(self, shown: Shown, cells: int, glyphs: Glyphs) -> Line:
        (entry, part, _), line = shown
        if entry is not self._viewport.cursor or part == GAP:
            return line
        line = [("class:accent", glyphs.cursor), *line[1:]]
        is_header = part == 0 and isinstance(entry, Row | Stack)
        return restyle(pad(line, cells), "class:current") if is_header else line

    def _close(self) -> None:
        cursor = self._viewport.cursor
        if cursor and self._outline.is_expanded(cursor):
            self._viewport.toggle()
        else:
            self.end()

    def _newest_call(self) -> Entry | None:
        rows = (row for row in reversed(self._transcript.rows.values()) if row.parent is None)
        newest = next(rows, None)
        return self._outline.nearest(newest) if newest else self._outline.last()
