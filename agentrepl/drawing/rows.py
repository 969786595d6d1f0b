"""A call's row: its header, then as much of its error, preview or body as its fold allows."""

import time
from collections.abc import Callable

from attrs import evolve, frozen

from agentrepl.calls import Status
from agentrepl.drawing.form import Form
from agentrepl.drawing.headers import Columns, Header, Headers, error_of, spell
from agentrepl.drawing.page import Fixed, Page, Section
from agentrepl.drawing.previews import excerpt
from agentrepl.drawing.sources import as_json, cause_of, heading_of
from agentrepl.formatters.view import Fold, Keep, View
from agentrepl.render.blocks import Block, Code, Markdown, Output, Text
from agentrepl.render.cells import line_width, pad
from agentrepl.render.fragments import Line, plain
from agentrepl.render.layout import Look, lay_out
from agentrepl.render.sheet import Sheet
from agentrepl.transcript.items import Row

_NESTED_PREVIEW_CALLS = 3
_ERROR_PREVIEW_LINES = 3
_ROOMY_CELLS = 56
STAMP_CELLS = 10


def stamp(seconds: float) -> Line:
    return [("class:muted", time.strftime("%H:%M:%S", time.localtime(seconds)))]


@frozen
class Rows:
    headers: Headers
    look: Look
    view_of: Callable[[Row], View]
    now: float
    has_stamps: bool

    def sections(
        self, row: Row, form: Form, margin: Line, columns: Columns | None
    ) -> list[Section]:
        view = self.view_of(row)
        cells = max(1, form.width - line_width(margin))
        header = self._header(row, form, cells, columns)
        indent = 0 if form.is_pane else 4 if cells >= _ROOMY_CELLS else 2
        cells = max(1, cells - indent)
        errors = self._error(row, form.fold, header.is_error_cut, cells)
        sheets = list(errors)
        # While a call is being asked about, the dialog shows what it would do.
        if form.fold is Fold.PREVIEW and row.call.status is not Status.CONFIRMING:
            if row.call.status.is_open:
                sheets.append(self._nested(row, cells, _NESTED_PREVIEW_CALLS))
            sheets.append(self._preview(view, cells))
        elif form.fold is Fold.FULL:
            sheets = self._full(row, form, header.is_argument_cut, errors, cells)
        # What stands whole beneath the header is not in its source a second time.
        is_repeated = form.fold is Fold.FULL and header.is_argument_cut
        source = heading_of(view, with_argument=not is_repeated)
        source = f"{source}  {'' if errors else error_of(row.call)}".rstrip()
        beneath = [*margin, ("", " " * indent)]
        return [
            Section(Fixed([header.line], [source], view.location), margin),
            *(Section(sheet, beneath) for sheet in sheets),
        ]

    def _header(self, row: Row, form: Form, cells: int, columns: Columns | None) -> Header:
        when = row.call.started_at or row.time
        is_stamped = self.has_stamps and when and cells >= _ROOMY_CELLS
        header = self.headers.call(
            row.call,
            self.view_of(row),
            cells - STAMP_CELLS if is_stamped else cells,
            self.now,
            columns=columns,
            is_open=form.fold is Fold.FULL,
            is_alone=form.fold is Fold.LINE,
        )
        if not is_stamped:
            return header
        return evolve(header, line=[*pad(header.line, cells - STAMP_CELLS + 2), *stamp(when)])

    def _error(self, row: Row, fold: Fold, is_cut: bool, cells: int) -> list[Sheet]:
        """What the header had no room for, and in the full view what the model was told."""
        brief = error_of(row.call)
        style = "class:error" if row.call.status.is_failure else "class:warning"
        text = cause_of(row.call) if fold is Fold.FULL else brief
        if text == brief and not is_cut:
            return []
        sheet = lay_out(Text(text, style), cells, self.look)
        if fold is Fold.FULL:
            return [sheet]
        return [excerpt(sheet, _ERROR_PREVIEW_LINES, Keep.HEAD, cells, self.look.glyphs)]

    def _full(
        self, row: Row, form: Form, is_argument_cut: bool, errors: list[Sheet], cells: int
    ) -> list[Sheet]:
        def sheet(block: Block) -> Sheet:
            wrap = form.is_wrapped
            return lay_out(block, cells, self.look, wrap=wrap, split=form.is_split and wrap)

        view = self.view_of(row)
        sheets: list[Sheet] = []
        if is_argument_cut:
            is_command = any("class:command" in style for style, _ in view.argument)
            sheets.append(sheet(Code(plain(view.argument), "bash" if is_command else "")))
            if is_command and view.body:
                sheets.append(
                    Fixed([[("class:rule", self.look.glyphs.rule * min(cells, 3))]], [""])
                )
        sheets += [*errors, *map(sheet, view.body)]
        if form.is_pane:
            sheets.append(self._nested(row, cells, len(row.children)))
        if view.details:
            sheets.append(sheet(Text(spell(plain(view.details), self.look.glyphs), "class:muted")))
        if form.shows_arguments:
            sheets.append(sheet(Code(as_json(row.call.arguments), "json")))
        return sheets

    def _preview(self, view: View, cells: int) -> Sheet:
        sections = [
            Section(
                lay_out(
                    evolve(block, file=None) if isinstance(block, Output) else block,
                    cells,
                    self.look,
                    wrap=isinstance(block, Text | Markdown),
                )
            )
            for block in (view.body if view.preview is None else view.preview)
        ]
        if not view.preview_lines or not any(len(section.sheet) for section in sections):
            return Fixed([])
        whole, glyphs = Page(sections), self.look.glyphs
        return excerpt(whole, view.preview_lines, view.keep, cells, glyphs, view.total_lines)

    def _nested(self, row: Row, cells: int, most: int) -> Sheet:
        """The last calls of a subagent, a line each."""
        lines: list[Line] = []
        for child in reversed(row.children):
            if isinstance(child, Row) and len(lines) < most:
                lines.append(
                    self.headers.call(child.call, self.view_of(child), cells, self.now).line
                )
        return Fixed(lines[::-1])
