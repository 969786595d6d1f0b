"""Entries as pages, cached by version, width and fold."""

import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from attrs import evolve, frozen

from agentrepl.calls import Status
from agentrepl.drawing.headers import SPINS_PER_SECOND, Columns, Headers, error_of, spell
from agentrepl.drawing.page import Fixed, Page, Section
from agentrepl.drawing.previews import excerpt
from agentrepl.events import Level
from agentrepl.formatters.registry import Registry
from agentrepl.formatters.view import Fold, Keep, View
from agentrepl.render.blocks import Block, Markdown, Output, Styled, Text
from agentrepl.render.cells import clip, line_width
from agentrepl.render.clean import clean_line
from agentrepl.render.fragments import Line, plain
from agentrepl.render.layout import Look, lay_out
from agentrepl.render.sheet import Sheet
from agentrepl.transcript.items import Entry, Item, Notice, Prompt, Prose, Row, Stack, Thought
from agentrepl.transcript.transcript import Transcript

_Value = TypeVar("_Value")

_KEPT_ENTRIES = 300
_MEASURED_MEMBERS = 40  # a longer stack takes a fixed column, so that no unseen row is formatted
_PROSE_PREVIEW_LINES = 3
_PROMPT_PREVIEW_LINES = 12
_NESTED_PREVIEW_CALLS = 3
_ERROR_PREVIEW_LINES = 3


@frozen
class Form:
    """How an entry is to be drawn."""

    fold: Fold
    width: int
    is_stacked: bool = False
    depth: int = 0  # of subagents


class _Recent(Generic[_Value]):
    """One value per entry, for the entries that were asked for last."""

    def __init__(self) -> None:
        self._values: OrderedDict[Entry, tuple[object, _Value]] = OrderedDict()

    def get(self, entry: Entry, key: object, make: Callable[[_Value | None], _Value]) -> _Value:
        """`make` is given the outdated value, if there is one."""
        old_key, value = self._values.get(entry, (None, None))
        if value is None or old_key != key:
            value = make(value)
            self._values[entry] = key, value
            if len(self._values) > _KEPT_ENTRIES:
                self._values.popitem(last=False)
        self._values.move_to_end(entry)
        return value

    def clear(self) -> None:
        self._values.clear()


class Drawer:
    """The first fragment of every line is a one-cell gutter, which a cursor may replace."""

    def __init__(
        self,
        transcript: Transcript,
        registry: Registry,
        look: Look,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.look = look
        self._transcript = transcript
        self._registry = registry
        self._clock = clock
        self._views = _Recent[View]()
        self._pages = _Recent[Page]()
        self._prose = _Recent[Sheet]()
        self._columns = _Recent[Columns]()

    @property
    def headers(self) -> Headers:
        return Headers(self.look.glyphs, self._transcript.workspace)

    def forget(self) -> None:
        """Drop every page, as when a lexer has loaded."""
        self._pages.clear()
        self._prose.clear()

    def view(self, row: Row) -> View:
        return self._views.get(row, row.version, lambda _: self._registry.view(row.call))

    def page(self, entry: Entry, form: Form) -> Page:
        columns, tick = None, 0
        if isinstance(entry, Item) and entry.stack and form.is_stacked:
            columns = self._stack_columns(entry.stack, form)
        if isinstance(entry, Row) and entry.call.status is Status.RUNNING:
            tick = int(self._clock() * SPINS_PER_SECOND)
        key = entry.version, form, columns, tick
        return self._pages.get(entry, key, lambda _: Page(self._sections(entry, form, columns)))

    def _sections(self, entry: Entry, form: Form, columns: Columns | None) -> list[Section]:
        margin = self._margin(form)
        cells = max(1, form.width - line_width(margin))
        if isinstance(entry, Stack):
            line = self.headers.stack(entry, form.fold is not Fold.LINE, cells)
            return [Section(Fixed([line]), margin)]
        if isinstance(entry, Row):
            return self._row(entry, form.fold, columns, margin, cells)
        if isinstance(entry, Prose):
            if form.is_stacked:
                margin, cells = [*margin, ("", "  ")], max(1, cells - 2)
            style = "class:thought" if isinstance(entry, Thought) else ""
            return [Section(self._words(entry, form.fold, cells), margin, style=style)]
        if isinstance(entry, Prompt):
            return self._prompt(entry, form, margin, cells)
        assert isinstance(entry, Notice)
        return [self._notice(entry, margin, cells)]

    def _margin(self, form: Form) -> Line:
        margin = [("", " "), ("", " " + "    " * form.depth)]
        return [*margin, ("class:rule", self.look.glyphs.bar + " ")] if form.is_stacked else margin

    def _words(self, item: Prose, fold: Fold, cells: int) -> Sheet:
        sheet = self._prose.get(
            item,
            (item.version, cells),
            lambda previous: lay_out(Markdown(item.text), cells, self.look, previous=previous),
        )
        if fold is Fold.LINE:
            return self._one_line(item.text.replace("**", ""), cells)
        if fold is Fold.PREVIEW:
            keep = Keep.TAIL if item.is_streaming else Keep.HEAD
            return excerpt(sheet, _PROSE_PREVIEW_LINES, keep, cells, self.look.glyphs)
        return sheet

    def _one_line(self, text: str, cells: int) -> Sheet:
        words = clean_line([("", " ".join(text[: cells * 8].split()))])
        return Fixed([clip(words, cells, self.look.glyphs.ellipsis)])

    def _prompt(self, item: Prompt, form: Form, margin: Line, cells: int) -> list[Section]:
        style = "class:muted" if item.is_withdrawn else "class:user"
        sheet = lay_out(Text(item.text, style), cells, self.look)
        if form.fold is Fold.LINE:
            sheet = self._one_line(item.text, cells)
        elif form.fold is Fold.PREVIEW:
            sheet = excerpt(sheet, _PROMPT_PREVIEW_LINES, Keep.HEAD, cells, self.look.glyphs)
        mark = ("class:accent", self.look.glyphs.prompt)
        first = [("", " " * (line_width(margin) - 3)), mark] if form.depth else [mark]
        if form.depth:
            first.insert(0, ("", " "))
        return [Section(sheet, margin, [*first, ("", " ")])]

    def _notice(self, item: Notice, margin: Line, cells: int) -> Section:
        if item.level is Level.INFO:
            return Section(lay_out(Text(item.text, "class:muted"), cells, self.look), margin)
        style = f"class:{item.level.value}"
        mark = self.look.glyphs.statuses[Status.FAILED] if item.level is Level.ERROR else "!"
        sheet = lay_out(Text(item.text, style), max(1, cells - 2), self.look)
        return Section(sheet, [*margin, ("", "  ")], [*margin, (style, mark + " ")])

    def _row(
        self, row: Row, fold: Fold, columns: Columns | None, margin: Line, cells: int
    ) -> list[Section]:
        call, view = row.call, self.view(row)
        header = self.headers.call(
            call,
            view,
            cells,
            self._clock(),
            columns=columns,
            is_open=fold is Fold.FULL,
            is_alone=fold is Fold.LINE,
        )
        indent = 4 if cells >= 56 else 2
        cells = max(1, cells - indent)
        sheets = self._error(row, fold, header.is_error_cut, cells)
        if fold is Fold.PREVIEW:
            sheets += [*self._nested(row, cells), self._preview(view, cells)]
        elif fold is Fold.FULL:
            blocks: list[Block] = [Styled(_split(view.argument))] if header.is_argument_cut else []
            blocks += view.body
            if view.details:
                details = spell(plain(view.details), self.look.glyphs)
                blocks.append(Text(details, "class:muted"))
            sheets += [lay_out(block, cells, self.look) for block in blocks]
        beneath = [*margin, ("", " " * indent)]
        return [
            Section(Fixed([header.line], where=view.location), margin),
            *(Section(sheet, beneath) for sheet in sheets),
        ]

    def _error(self, row: Row, fold: Fold, is_cut: bool, cells: int) -> list[Sheet]:
        """What the header had no room for, and in the full view what the model was told."""
        brief, result = error_of(row.call), row.call.result
        if not brief:
            return []
        style = "class:error" if row.call.status.is_failure else "class:warning"
        told = result.text.strip() if result and result.output is None else ""
        if fold is Fold.FULL and told and (is_cut or told != brief):
            return [lay_out(Text(told, style), cells, self.look)]
        if not is_cut:
            return []
        sheet = lay_out(Text(brief, style), cells, self.look)
        return [excerpt(sheet, _ERROR_PREVIEW_LINES, Keep.HEAD, cells, self.look.glyphs)]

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
        glyphs = self.look.glyphs
        whole = Page(sections)
        return excerpt(whole, view.preview_lines, view.keep, cells, glyphs, view.total_lines)

    def _nested(self, row: Row, cells: int) -> list[Sheet]:
        if not row.call.status.is_open:
            return []
        lines: list[Line] = []
        for child in reversed(row.children):
            if isinstance(child, Row):
                header = self.headers.call(child.call, self.view(child), cells, self._clock())
                lines.insert(0, header.line)
                if len(lines) == _NESTED_PREVIEW_CALLS:
                    break
        return [Fixed(lines)]

    def _stack_columns(self, stack: Stack, form: Form) -> Columns:
        def measure(_: Columns | None) -> Columns:
            headers, cells = self.headers, form.width - line_width(self._margin(form))
            members = stack.members[:_MEASURED_MEMBERS] + stack.members[-_MEASURED_MEMBERS:]
            views = [self.view(item) for item in members if isinstance(item, Row)]
            title = min(max(line_width(headers.title(view)) for view in views), cells * 3 // 8)
            room = max(0, cells - title - 6)
            argument = min(room * 3 // 5, 48)
            if len(stack.members) <= _MEASURED_MEMBERS:
                widest = max(line_width(headers.argument(view)[0]) for view in views)
                notes = max(line_width(view.summary) for view in views)
                argument = min(widest, max(room * 3 // 5, room - max(notes, 24)))
            return Columns(title, argument)

        return self._columns.get(stack, (stack.version, form.width, form.depth), measure)


def _split(line: Line) -> Sequence[Line]:
    lines: list[list[tuple[str, str]]] = [[]]
    for style, text in line:
        first, *others = text.split("\n")
        lines[-1].append((style, first))
        lines += [[(style, other)] for other in others]
    return lines
