"""This module draws entries as pages, and caches them by version, width and fold."""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from agentrepl.core.calls import Status
from agentrepl.core.events import Level
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.formatters.view import Fold, Keep, View
from agentrepl.view.rows.call_rows import CallRowBuilder, timestamp, timestamp_cells
from agentrepl.view.rows.headers import (
    CRAMPED_CELLS,
    HeaderBuilder,
    NoteBudget,
    StackColumns,
    join_notes,
)
from agentrepl.view.rows.page import FixedSheet, Page, PageSpec, Section, excerpt
from agentrepl.view.text.blocks import Markdown, Text
from agentrepl.view.text.cells import clip, line_width
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Line
from agentrepl.view.text.glyphs import SPINS_PER_SECOND, with_glyphs
from agentrepl.view.text.layout import lay_out
from agentrepl.view.text.sheet import Look, Sheet
from agentrepl.view.transcript.items import (
    Entry,
    Item,
    Notice,
    Prompt,
    Prose,
    Row,
    Stack,
    Thought,
    TurnSummary,
)
from agentrepl.view.transcript.transcript import Transcript

_Value = TypeVar("_Value")

_KEPT_ENTRIES = 300
_MEASURED_MEMBERS = 40  # a longer stack takes a fixed column, so that no unseen row is formatted
_USUAL_ARGUMENT_CELLS = 40
_NEARLY_CELLS = 3  # a column gives this much, rather than cut or misalign one argument
_PROSE_PREVIEW_LINES = 3
_PROMPT_PREVIEW_LINES = 12


class _LruCache(Generic[_Value]):
    """Keeps one value per slot, for the slots that were asked for last."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, tuple[object, _Value]] = OrderedDict()

    def get(self, slot: Hashable, key: object, make: Callable[[_Value | None], _Value]) -> _Value:
        """Return the slot's value, made anew if `key` has changed.

        `make` is given the outdated value, if there is one.
        """
        old_key, value = self._values.get(slot, (None, None))
        if value is None or old_key != key:
            value = make(value)
            self._values[slot] = key, value
            if len(self._values) > _KEPT_ENTRIES:
                self._values.popitem(last=False)
        self._values.move_to_end(slot)
        return value


class PageCache:
    """Draws any entry of a transcript as a page, and keeps the recent ones.

    The first fragment of every line is a one-cell gutter, which a cursor may replace.
    """

    def __init__(
        self,
        transcript: Transcript,
        registry: Registry,
        look: Look,
        clock: Callable[[], float] = time.time,
        *,
        timestamps: bool = False,
    ) -> None:
        self.look = look
        self.registry = registry
        self._transcript = transcript
        self._clock = clock
        self._has_stamps = timestamps
        self.generation = 0
        self.key_hints: dict[str, str] = {}  # the keys for "review" and "status", where bound
        self._views = _LruCache[View]()
        self._pages = _LruCache[Page]()
        self._prose = _LruCache[Sheet]()
        self._columns = _LruCache[StackColumns]()

    @property
    def headers(self) -> HeaderBuilder:
        return HeaderBuilder(self.look.glyphs, self._transcript.workspace)

    def forget(self) -> None:
        """Have every page drawn again, as when a lexer has loaded."""
        self.generation += 1

    def view(self, row: Row) -> View:
        return self._views.get(row, row.version, lambda _: self.registry.view(row.call))

    def page(self, entry: Entry, spec: PageSpec) -> Page:
        columns, tick = None, 0
        if isinstance(entry, Item) and entry.stack and spec.is_stacked:
            columns = self._stack_columns(entry.stack, spec)
        if isinstance(entry, Row) and entry.call.status is Status.RUNNING:
            tick = int(self._clock() * SPINS_PER_SECOND)
        return self._pages.get(
            (entry, spec.is_pane),
            (entry.version, spec, columns, tick, self.generation),
            lambda _: Page(self._sections(entry, spec, columns)),
        )

    def _sections(
        self, entry: Entry, spec: PageSpec, columns: StackColumns | None
    ) -> list[Section]:
        margin = self._margin(spec)
        cells = max(1, spec.width - line_width(margin))
        if isinstance(entry, Stack):
            line = self.headers.stack(entry, spec.fold is not Fold.LINE, cells)
            return [Section(FixedSheet([line]), margin)]
        if isinstance(entry, Row):
            rows = CallRowBuilder(
                self.headers, self.look, self.view, self._clock(), self._has_stamps
            )
            return rows.sections(entry, spec, margin, columns)
        if isinstance(entry, Prose):
            if spec.is_stacked:
                margin, cells = [*margin, ("", "  ")], max(1, cells - 2)
            style = "class:thinking" if isinstance(entry, Thought) else ""
            return [Section(self._words(entry, spec, cells), margin, style=style)]
        if isinstance(entry, Prompt):
            return self._prompt(entry, spec, margin, cells)
        if isinstance(entry, TurnSummary):
            return [Section(FixedSheet([self._summary(entry, cells)], [entry.line]), margin)]
        assert isinstance(entry, Notice)
        return self._notice(entry, spec, margin, cells)

    def _margin(self, spec: PageSpec) -> Line:
        margin = [("", " "), ("", " " + "    " * min(spec.depth, spec.width // 16))]
        return [*margin, ("class:rule", self.look.glyphs.bar + " ")] if spec.is_stacked else margin

    def _words(self, item: Prose, spec: PageSpec, cells: int) -> Sheet:
        if spec.fold is Fold.LINE:
            return self._one_line(item.text[: cells * 8].replace("**", ""), cells)
        sheet = self._prose.get(
            (item, spec.is_pane),
            (item.version, cells, spec.is_wrapped, self.generation),
            lambda previous: lay_out(
                Markdown(item.text, is_growing=item.is_streaming),
                cells,
                self.look,
                wrap=spec.is_wrapped,
                previous=previous,
            ),
        )
        if spec.fold is Fold.PREVIEW:
            keep = Keep.TAIL if item.is_streaming else Keep.HEAD
            return excerpt(sheet, _PROSE_PREVIEW_LINES, keep, cells, self.look.glyphs)
        return sheet

    def _one_line(self, text: str, cells: int) -> Sheet:
        words = clean_line([("", " ".join(text[: cells * 8].split()))])
        return FixedSheet([clip(words, cells, self.look.glyphs.ellipsis)])

    def _prompt(self, item: Prompt, spec: PageSpec, margin: Line, cells: int) -> list[Section]:
        glyphs = self.look.glyphs
        style = "class:muted" if item.is_withdrawn else "class:user"
        sheet = lay_out(Text(item.text, style), cells, self.look, wrap=spec.is_wrapped)
        if spec.fold is Fold.LINE:
            sheet = self._one_line(item.text, cells)
        elif spec.fold is Fold.PREVIEW:
            sheet = excerpt(sheet, _PROMPT_PREVIEW_LINES, Keep.HEAD, cells, glyphs)
        indent = [("", " ")] * (line_width(margin) - 2)
        notes = [timestamp(item.time)] if self._has_stamps and item.time else []
        if item.is_withdrawn:
            notes = [[("class:warning", "not sent")]]
        elif spec.fold is not Fold.LINE:
            notes[:0] = (clean_line([("class:muted", f"+ {label}")]) for label in item.attached)
        return [
            Section(sheet, margin, [*indent, ("class:accent", glyphs.prompt), ("", " ")]),
            Section(FixedSheet([clip(note, cells, glyphs.ellipsis) for note in notes]), margin),
        ]

    def _summary(self, item: TurnSummary, cells: int) -> Line:
        """Draw a turn's summary as a rule. The hints give way first, and then the last notes."""
        glyphs = self.look.glyphs
        rule = ("class:rule", glyphs.rule * 2)
        notes = [
            clean_line(
                [(style or "class:muted", with_glyphs(text, glyphs)) for style, text in note]
            )
            for note in item.notes
        ]
        kept = NoteBudget(cells - 3, glyphs).leading(notes) or notes[:1]
        line = [rule, ("", " "), *join_notes(kept, glyphs)]
        hints = [
            [("class:key", key), ("class:muted", f" {name}")]
            for name, key in self.key_hints.items()
            if item.has_changes or name != "review"
        ]
        hinted = [*line, ("", " "), rule, ("", " "), *join_notes(hints, glyphs)]
        fits = hints and line_width(hinted) <= cells
        return hinted if fits else clip(line, cells, glyphs.ellipsis)

    def _notice(self, item: Notice, spec: PageSpec, margin: Line, cells: int) -> list[Section]:
        glyphs, is_open = self.look.glyphs, spec.fold is Fold.FULL
        style = "class:muted" if item.level is Level.INFO else f"class:{item.level.value}"
        mark = {Level.ERROR: glyphs.statuses[Status.FAILED], Level.WARNING: "!"}.get(item.level)
        if item.detail:
            mark = glyphs.open if is_open else glyphs.closed
        if mark is None:
            return [Section(lay_out(Text(item.line, style), cells, self.look), margin)]
        beneath, cells = [*margin, ("", "  ")], max(1, cells - 2)
        line = lay_out(Text(item.line, style), cells, self.look)
        sections = [Section(line, beneath, [*margin, (style, mark + " ")])]
        if item.detail and is_open:
            sections.append(Section(lay_out(Markdown(item.detail), cells, self.look), beneath))
        return sections

    def _stack_columns(self, stack: Stack, spec: PageSpec) -> StackColumns | None:
        cells = spec.width - line_width(self._margin(spec))
        cells -= timestamp_cells(self._has_stamps, cells)
        cells -= len(f" #{len(self._transcript.rows)}") if spec.number else 0
        if cells < CRAMPED_CELLS:
            return None

        def measure(_: StackColumns | None) -> StackColumns:
            headers = self.headers
            views = [self.view(row) for row in stack.samples.values()]
            title = min(max(line_width(headers.title(view)) for view in views), cells * 3 // 8)
            room = max(0, cells - title - 6)
            argument = min(room * 3 // 5, _USUAL_ARGUMENT_CELLS)
            if len(stack.members) <= _MEASURED_MEMBERS:
                views = [self.view(item) for item in stack.members if isinstance(item, Row)]
                widths = sorted(line_width(headers.argument(view)[0]) for view in views)
                # One long argument does not push every other row's notes away from it.
                usual = max(_USUAL_ARGUMENT_CELLS, widths[len(widths) // 2] * 3 // 2)
                widest = max(each for each in widths if each <= usual)
                notes = max(line_width(view.summary) for view in views)
                most = max(room * 3 // 5, room - max(notes, 24))
                argument = widest if widest <= most + _NEARLY_CELLS else most
            return StackColumns(max(0, title), argument)

        return self._columns.get(stack, (stack.version, cells), measure)
