"""The status pane shows where things stand, and goes to the row that a line is about."""

from functools import lru_cache

from agentrepl.ui.screen.panes.pane import Content
from agentrepl.ui.screen.tab import Tab
from agentrepl.view.rows.page import PANE_MARGIN, Page, Section
from agentrepl.view.rows.status_report import StatusLine, status_report
from agentrepl.view.text.blocks import Styled
from agentrepl.view.text.fragments import Line
from agentrepl.view.text.glyphs import with_glyphs
from agentrepl.view.text.layout import lay_out
from agentrepl.view.transcript.items import Row


class StatusPane:
    """Shows the report of a tab, and keeps it up to date while it is open."""

    def __init__(self, tab: Tab) -> None:
        self._tab = tab
        self._rows: list[Row | None] = []  # by part of the page
        self._page = lru_cache(maxsize=1)(self._draw)
        self.content = Content("STATUS", self._current_page)

    def open(self) -> None:
        self._tab.pane.open(self.content)
        self._tab.pane.go_to_part(next((i for i, row in enumerate(self._rows) if row), 0))
        self._tab.scheduler.now()

    def go_to_row(self) -> None:
        row = self._rows[self._tab.pane.part]
        if row is None or not row.is_present:
            self._tab.flash.warn("This line is about no call")
            return
        self._tab.pane.close()
        self._tab.browser.go_to(row)

    def _current_page(self, width: int, is_wrapped: bool) -> Page:
        transcript = self._tab.transcript
        settled = len(transcript.rows) - len(transcript.open_rows)
        version = settled, transcript.amendments, transcript.standing.revert_count
        return self._page(width, is_wrapped, version)

    def _draw(self, width: int, is_wrapped: bool, _version: tuple[int, ...]) -> Page:
        pages = self._tab.pages
        sections: list[Section] = []
        self._rows = []
        for line in status_report(self._tab.transcript, pages.registry.canonical):
            words = [(style, with_glyphs(text, pages.look.glyphs)) for style, text in line.words]
            indent = " " * (0, 2, 4)[line.depth] + "  " * bool(line.status)
            lines: list[Line] = [(), words] if sections and not line.depth else [words]
            cells = max(1, width - 2 - len(indent))
            sheet = lay_out(Styled(lines), cells, pages.look, wrap=is_wrapped)
            sections.append(Section(sheet, [*PANE_MARGIN, ("", indent)], self._marked(line)))
            self._rows += [line.row] * len(sheet)
        return Page(sections)

    def _marked(self, line: StatusLine) -> Line | None:
        if line.status is None:
            return None
        style, _ = self._tab.pages.headers.mark(line.status, 0)
        glyph = self._tab.pages.look.glyphs.statuses[line.status]
        return [*PANE_MARGIN, ("", "  "), (style, f"{glyph} ")]
