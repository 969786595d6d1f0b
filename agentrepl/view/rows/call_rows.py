"""This module builds a call's row: a header, then as much beneath it as its fold allows."""

import time
from collections.abc import Callable

from attrs import evolve

from agentrepl.core.calls import Status
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import plural
from agentrepl.view.formatters.view import Fold, Keep, View
from agentrepl.view.rows.headers import Header, HeaderBuilder, StackColumns, join_notes
from agentrepl.view.rows.page import FixedSheet, Page, PageSpec, Section, excerpt
from agentrepl.view.rows.source_text import as_json, heading_of
from agentrepl.view.text.blocks import Block, Code, Failures, Markdown, Output, Styled, Text
from agentrepl.view.text.cells import clip, line_width, pad
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Line, plain
from agentrepl.view.text.layout import lay_out
from agentrepl.view.text.sheet import Look, Sheet
from agentrepl.view.transcript.failures import cause_of, error_of
from agentrepl.view.transcript.items import Row

_NESTED_PREVIEW_CALLS = 3
_ERROR_PREVIEW_LINES = 3
_ROOMY_CELLS = 56
_STAMP_CELLS = 10
_NUMBERED_CELLS = 30  # a narrower header has no room for its number
_SHORT_LINE = 400  # characters of a one-line output that a preview wraps


def timestamp_cells(has_stamps: bool, cells: int) -> int:
    return _STAMP_CELLS if has_stamps and cells >= _ROOMY_CELLS else 0


def timestamp(seconds: float) -> Line:
    return [("class:muted", time.strftime("%H:%M:%S", time.localtime(seconds)))]


@frozen
class CallRowBuilder:
    """Builds the sections of a call's page, as they are at the time `now`."""

    headers: HeaderBuilder
    look: Look
    view_of: Callable[[Row], View]
    now: float
    has_stamps: bool

    def sections(
        self, row: Row, spec: PageSpec, margin: Line, columns: StackColumns | None
    ) -> list[Section]:
        view = self.view_of(row)
        cells = max(1, spec.width - line_width(margin))
        header = self._header(row, spec, cells, columns)
        indent = 0 if spec.is_pane else 4 if cells >= _ROOMY_CELLS else 2
        cells = max(1, cells - indent)
        errors = self._error(row, spec.fold, header, cells)
        sheets = list(errors)
        is_full = spec.fold is Fold.FULL
        repeats_argument = is_full and header.is_argument_cut and not _body_has_argument(row, view)
        # While a call is being asked about, the dialog shows what it would do.
        if spec.fold is Fold.PREVIEW and row.call.status is not Status.CONFIRMING:
            if header.dropped_marks:
                marks = Styled([join_notes(header.dropped_marks, self.look.glyphs)])
                sheets.insert(0, lay_out(marks, cells, self.look))
            if view.caption and view.preview_lines:
                caption = clean_line([("class:muted", view.caption)])
                sheets.insert(0, FixedSheet([clip(caption, cells, self.look.glyphs.ellipsis)]))
            if row.call.status.is_open:
                sheets.append(self._nested(row, cells, _NESTED_PREVIEW_CALLS))
            sheets.append(self._preview(view, cells))
        elif is_full:
            summary = self._remark(view.summary if header.is_summary_cut else (), cells)
            sheets = self._full(row, spec, repeats_argument, [summary, *errors], cells)
        # What stands whole beneath the header is not in its source a second time.
        said = evolve(view, summary=()) if is_full and header.is_summary_cut else view
        source = heading_of(said, with_argument=not repeats_argument)
        source = f"{source}  {'' if header.unsaid else error_of(row.call)}".rstrip()
        beneath = [*margin, ("", " " * indent)]
        return [
            Section(FixedSheet([header.line], [source], view.location), margin),
            *(Section(sheet, beneath) for sheet in sheets),
        ]

    def _header(self, row: Row, spec: PageSpec, cells: int, columns: StackColumns | None) -> Header:
        when = row.call.started_at or row.time
        aside = (
            [("", "  "), *timestamp(when)]
            if timestamp_cells(self.has_stamps and bool(when), cells)
            else []
        )
        if spec.number and cells >= _NUMBERED_CELLS:
            aside.append(("class:muted", f" #{spec.number}"))
        reserved = line_width(aside)
        header = self.headers.call(
            row.call,
            self.view_of(row),
            cells - reserved,
            self.now,
            columns=columns,
            is_open=spec.fold is Fold.FULL,
            is_alone=spec.fold is Fold.LINE,
        )
        if not reserved:
            return header
        return evolve(header, line=[*pad(header.line, cells - reserved), *aside])

    def _error(self, row: Row, fold: Fold, header: Header, cells: int) -> list[Sheet]:
        """Lay out the error that the header had no room for.

        The full view also has what the model was told.
        """
        brief, text = error_of(row.call), header.unsaid
        if fold is Fold.FULL:
            text = cause_of(row.call)
            if not header.unsaid and text.partition("\n")[0] == brief:
                text = text.partition("\n")[2]
        if not text:
            return []
        style = "class:error" if row.call.status.is_failure else "class:warning"
        # Without an error of its own, it is a command's last line of output.
        sheet = lay_out(Text(text, style), cells, self.look, wrap=bool(brief))
        if fold is Fold.FULL:
            return [sheet]
        return [excerpt(sheet, _ERROR_PREVIEW_LINES, Keep.HEAD, cells, self.look.glyphs)]

    def _remark(self, words: Line, cells: int) -> Sheet:
        return lay_out(Text(plain(words), "class:muted"), cells, self.look)

    def _full(
        self, row: Row, spec: PageSpec, repeats_argument: bool, notes: list[Sheet], cells: int
    ) -> list[Sheet]:
        def sheet(block: Block) -> Sheet:
            wrap = spec.is_wrapped
            return lay_out(block, cells, self.look, wrap=wrap, split=spec.is_split and wrap)

        view = self.view_of(row)
        sheets: list[Sheet] = []
        rule = FixedSheet([[("class:rule", self.look.glyphs.rule * min(cells, 3))]], [""])
        if repeats_argument:
            is_command = any("class:command" in style for style, _ in view.argument)
            sheets.append(sheet(Code(plain(view.argument), "bash" if is_command else "")))
            if is_command and view.body:
                sheets.append(rule)
        sheets += notes
        for index, block in enumerate(view.body):
            if index and isinstance(view.body[index - 1], Code) and isinstance(block, Output):
                sheets.append(rule)
            sheets.append(sheet(block))
        if spec.is_pane:
            sheets.append(self._nested(row, cells, len(row.children)))
        sheets.append(self._remark(view.details, cells))
        if spec.shows_arguments:
            sheets.append(sheet(Code(as_json(row.call.arguments), "json")))
        return sheets

    def _preview(self, view: View, cells: int) -> Sheet:
        if view.preview and view.preview_lines and isinstance(view.preview[0], Failures):
            return self._failures(view.preview[0], view, cells)
        blocks = map(_previewed, view.body if view.preview is None else view.preview)
        sections = [
            Section(lay_out(block, cells, self.look, wrap=isinstance(block, Text | Markdown)))
            for block in blocks
        ]
        if not view.preview_lines or not any(len(section.sheet) for section in sections):
            return FixedSheet([])
        whole, glyphs = Page(sections), self.look.glyphs
        return excerpt(whole, view.preview_lines, view.keep, cells, glyphs, view.total_lines)

    def _failures(self, failures: Failures, view: View, cells: int) -> Sheet:
        from agentrepl.view.rows.failure_lines import fit_failures

        glyphs, total = self.look.glyphs, view.total_lines or 0
        count = view.preview_lines + (total == view.preview_lines + 1)
        lines = fit_failures(failures, count, cells, glyphs, self.headers.workspace)
        if (more := total - len(lines)) > 0:
            note = f"{glyphs.ellipsis} {plural(more, 'more failure')}"
            lines.append(clip([("class:muted", note)], cells, glyphs.ellipsis))
        return FixedSheet(lines)

    def _nested(self, row: Row, cells: int, most: int) -> Sheet:
        """Lay out the last calls of a subagent, a line each."""
        lines: list[Line] = []
        for child in reversed(row.children):
            if isinstance(child, Row) and len(lines) < most:
                lines.append(
                    self.headers.call(child.call, self.view_of(child), cells, self.now).line
                )
        return FixedSheet(lines[::-1])


def _body_has_argument(row: Row, view: View) -> bool:
    """Return whether the body shows the argument, as the code that ran or in the JSON."""
    return any(
        block.source == (as_json(row.call.arguments) if block.language == "json" else view.subject)
        for block in view.body
        if isinstance(block, Code)
    )


def _previewed(block: Block) -> Block:
    """Return a block as a preview shows it.

    Output is not read from the disk. If it is just one sentence, it is wrapped like one.
    """
    if not isinstance(block, Output):
        return block
    if len(block.text) <= _SHORT_LINE and block.text.removesuffix("\n").isprintable():
        return Text(block.text)
    return evolve(block, file=None)
