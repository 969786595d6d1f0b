"""This module draws a question in its frame. The content scrolls, and the choices stay in sight."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from agentrepl.core.calls import Status
from agentrepl.core.decision import Risk
from agentrepl.core.humanize import plural
from agentrepl.ui.questions.question import Field, Note, Question, Tone
from agentrepl.ui.screen.dialog.guard import Guard
from agentrepl.ui.screen.input.editing import draw_document
from agentrepl.ui.screen.panes.pane import Scroll, Spot
from agentrepl.view.rows.page import FixedSheet, Page, Section, pane_page
from agentrepl.view.text.blocks import Block, Styled
from agentrepl.view.text.cells import clip, clip_middle, cut, line_width, pad, wrap
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.diff import DiffSheet
from agentrepl.view.text.fragments import Fragment, Line, plain
from agentrepl.view.text.glyphs import Glyphs
from agentrepl.view.text.layout import lay_out
from agentrepl.view.text.sheet import Look, Sheet

_GAP = ("", "   ")
_MAX_CHARACTERS = 2000
_STYLES = {Tone.FINE: "class:success", Tone.WARNING: "class:warning", Tone.DANGER: "class:error"}

_WIDTHS = (64, 88, 116)  # the narrowest is taken in which the content does not wrap
_SAMPLED_PARTS = 60
_ROOMY_HEIGHT = 12
_ASIDES = {"o": "open", "Tab": "park"}
_RISK_STYLES = {
    Risk.LOW: "class:muted",
    Risk.MEDIUM: "class:warning",
    Risk.HIGH: "class:error class:strong",
    Risk.CRITICAL: "class:error class:strong reverse",
}


def note_lines(notes: Sequence[Note], cells: int, glyphs: Glyphs) -> list[Line]:
    return [line for lines in lines_by_note(notes, cells, glyphs) for line in lines]


def lines_by_note(notes: Sequence[Note], cells: int, glyphs: Glyphs) -> Iterator[Sequence[Line]]:
    """Yield each note's lines. The parts of a command stand in a column, beside their verdicts."""
    subjects = [_safe("", " ".join(note.subject.split())) for note in notes]
    column = min(max(map(line_width, subjects), default=0), cells * 2 // 5)
    for note, subject in zip(notes, subjects, strict=True):
        if note.tone is Tone.PLAIN:
            yield wrap(_safe("class:muted", note.text), cells)
            continue
        is_fine = note.tone is Tone.FINE
        mark = glyphs.statuses[Status.SUCCEEDED] if is_fine else "!"
        lead = [(_STYLES[note.tone], mark + " ")]
        if note.subject:
            lead += pad(clip(subject, column, glyphs.ellipsis), column + 2)
        words = _safe("class:muted" if is_fine else _STYLES[note.tone], note.text)
        first, *rest = wrap(words, max(1, cells - line_width(lead)))
        yield [[*lead, *first], *([("", " " * line_width(lead)), *line] for line in rest)]


def reminder_line(warnings: Sequence[Note], cells: int, glyphs: Glyphs) -> Line:
    """Return one line that stands for all the warnings: the first, and a count of the rest."""
    first, *others = warnings
    count = [("class:warning", f"  +{len(others)}")] if others else []
    words = _safe(_STYLES[first.tone], f"! {first.text}")
    return [*clip(words, max(1, cells - line_width(count)), glyphs.ellipsis), *count]


def choice_lines(
    question: Question,
    others: Mapping[str, str],
    guard: Guard,
    cells: int,
    most: int,
    glyphs: Glyphs,
) -> list[Line]:
    """Draw the choices in full if they fit in `most` lines, else by their first words.

    A list after a colon, such as the rules that a key grants, is shown whole or not at all.
    """
    choices = question.choices
    if digits := question.numbers:  # they share one place
        span = "-".join(dict.fromkeys((digits[0], digits[-1])))
        span = guard.pending if guard.pending and guard.pending in digits else span
        choices = {span: "choose"} | {key: choices[key] for key in choices if key not in digits}
    for is_brief, has_lists in ((False, True), (True, True), (True, False)):
        lines: list[list[Fragment]] = [[]]
        for key, words in {**choices, **others}.items():
            if is_brief and not (has_lists and ": " in words):
                words = words.partition(" ")[0].rstrip(":")
            choice = _choice(key, words, guard, is_aside=key in others)
            gap = [("", "  ") if is_brief else _GAP] if lines[-1] else []
            if line_width([*lines[-1], *gap, *choice]) > cells and lines[-1]:
                lines.append([])
                gap = []
            first, *rest = wrap(choice, cells)
            lines[-1] += [*gap, *first]
            lines += map(list, rest)
        if len(lines) <= most:
            break
    return [clip(line, cells, glyphs.ellipsis) for line in lines[:most]]


def entry_lines(
    entry: Field, document: Document, cells: int, most: int, glyphs: Glyphs
) -> list[Line]:
    label = (
        _safe("class:error", entry.problem) if entry.problem else [("class:strong", entry.label)]
    )
    above = wrap(label, cells)[: max(1, most // 3)]
    text = draw_document(document, max(1, cells - 3), max(1, most - len(above) - 1))
    lines: list[Line] = []
    for y, line in enumerate(text.lines):
        line = clean_line(line, strict=True)
        if text.cursor and text.cursor.y == y:
            x, line = text.cursor.x, pad(line, text.cursor.x + 1)
            under = [(f"{style} reverse", part) for style, part in cut(line, x, x + 1)]
            line = [*cut(line, 0, x), *under, *cut(line, x + 1, cells)]
        lines.append([("class:accent", "  " if y else glyphs.prompt + " "), *line])
    keys = [("class:key", "Enter"), ("", f" {entry.accepts}"), _GAP]
    keys += [("class:key", "Esc"), ("class:muted", " back")]
    return [clip(line, cells, glyphs.ellipsis) for line in (*above, *lines, keys)]


def _choice(key: str, words: str, guard: Guard, *, is_aside: bool) -> list[Fragment]:
    key_style, style = "class:key", "class:muted" if is_aside else ""
    if guard.is_deaf:
        key_style = style = "class:muted"
    if key == guard.pending:
        key_style = style = "class:mode"
    return [(key_style, key), *_safe(style, f" {words}" if words else "")]


def _safe(style: str, text: str) -> list[Fragment]:
    return clean_line([(style, text[:_MAX_CHARACTERS])], strict=True)


class ListCursor:
    """Points at one of a question's numbered choices.

    It starts on no choice, and only a step down brings it in, so a stray Enter picks nothing.
    """

    def __init__(self) -> None:
        self.parts: Mapping[str, range] = {}  # of the content, for each choice's key
        self.key = ""

    def is_on(self, part: int) -> bool:
        return part in self.parts.get(self.key, ())

    def step(self, direction: int, scroll: Scroll) -> None:
        """Move to the next choice once that is in sight. Until then, and past the ends, scroll."""
        keys = ["", *self.parts]
        index = keys.index(self.key) + direction
        target = keys[index] if 0 <= index < len(keys) else ""
        if not self._is_in_sight(target, scroll):
            scroll.by(direction)
        if self._is_in_sight(target, scroll):
            self.key = target
            self._show_whole(direction, scroll)

    def chosen(self, scroll: Scroll) -> str:
        """Return the key of the choice at the cursor, or "" while that is scrolled away."""
        return self.key if self._is_in_sight(self.key, scroll) else ""

    def _show_whole(self, direction: int, scroll: Scroll) -> None:
        """Scroll a choice that wraps into sight, as far as it fits."""
        rows = sum(len(scroll.sheet.lines(part)) for part in self.parts[self.key])
        shown = sum(self.is_on(spot.part) for spot, _ in scroll.window())
        scroll.by(direction * (min(rows, scroll.height) - shown))

    def _is_in_sight(self, key: str, scroll: Scroll) -> bool:
        return any(spot.part in self.parts.get(key, ()) for spot, _ in scroll.window())


def _wraps(sheet: Sheet) -> bool:
    return any(len(sheet.lines(part)) > 1 for part in range(min(len(sheet), _SAMPLED_PARTS)))


def _blocks(question: Question) -> list[Block]:
    """Return a question's blocks, with one for each numbered choice for the cursor to find."""
    blocks = list(question.blocks)
    if question.numbers and isinstance(listed := blocks[-1], Styled):
        blocks[-1:] = [Styled([line]) for line in listed.lines]
    return blocks


class Box:
    """Draws one question, and keeps its scroll position and cursor.

    `asides` are keys that are shown beside the choices, and answer nothing.
    """

    def __init__(
        self, question: Question, look: Look, typed: Buffer, asides: Mapping[str, str] = _ASIDES
    ) -> None:
        self._asides = {"Esc": "back"} if question.is_follow_up else asides
        self.question = question
        self.scroll = Scroll(FixedSheet([]))
        self.cursor = ListCursor()
        self.width = 0
        self._look = look
        self._typed = typed
        self._laid_out_for: tuple[int, int] | None = None
        self._pinned_notes: list[Line] = []
        self._warnings: list[tuple[int, Note]] = []  # not pinned; each with its last part
        self._first_change = 0  # a part of the content
        self._opened_at = Spot(0)  # until the user scrolls, the first change is kept in sight

    def forget(self) -> None:
        self._laid_out_for = None

    def parked_line(self, cells: int, position: str) -> Line:
        glyphs, question = self._look.glyphs, self.question
        tail = [("", "  "), ("class:key", "Tab"), ("class:warning", " to answer")]
        if position and (cells >= 60 or "refused" in position):
            tail.append(("class:muted", f" {glyphs.dot} {position}"))
        words = [("class:warning class:strong", f"? {question.title}  ")]
        words += clean_line([("", question.subject[:500])], strict=True)
        return [*clip(words, max(0, cells - line_width(tail)), glyphs.ellipsis), *tail]

    def draw(self, columns: int, most_lines: int, guard: Guard, position: str) -> list[Line]:
        is_roomy = most_lines >= _ROOMY_HEIGHT
        self._lay_out(columns, most_lines)
        glyphs, cells = self._look.glyphs, max(1, self.width - 4)
        if entry := self.question.entry:
            room = max(3, most_lines // 2)
            asking = entry_lines(entry, self._typed.document, cells, room, glyphs)
        else:
            room = max(1, min(3, (most_lines - 1) // 4))
            asides = {"Enter": "choose", **self._asides} if self.cursor.key else self._asides
            asking = choice_lines(self.question, asides, guard, cells, room, glyphs)
        gap: list[Line] = [()] * is_roomy
        footer = [*gap, *self._pinned_notes, *gap * bool(self._pinned_notes), *asking]
        self._fit(most_lines - 2 - len(footer))
        if (unseen := self._warnings_below()) and self.scroll.height > 1:
            self._fit(self.scroll.height - 1)
            footer.insert(len(gap), reminder_line(self._warnings_below() or unseen, cells, glyphs))
        content = [(line, self.cursor.is_on(spot.part)) for spot, line in self.scroll.window()]
        content += [(line, False) for line in footer]
        below = self.scroll.lines_below()
        above = f"{glyphs.up} more" if self.scroll.top > (0, 0) else ""
        more = f"{glyphs.down} {plural(below, 'more line')}" if below else ""
        risk, hidden = self._risk(), "  ".join(filter(None, [above, more]))
        place = [("class:muted", position)] if position else []
        return [
            self._border(glyphs.corners[:2], self._title(above, line_width(risk)), risk),
            *(self._row(pad(line, cells), is_current) for line, is_current in content),
            self._border(glyphs.corners[2:], [("class:warning", hidden)] if hidden else [], place),
        ]

    def page(self, width: int, is_wrapped: bool) -> Page:
        """Lay the whole question out for a pane."""
        cells = max(1, width - 2)
        title = [*clean_line([("class:heading", self.question.title)]), ("", "  "), *self._risk()]
        return pane_page(
            FixedSheet([clip(title, cells, self._look.glyphs.ellipsis)]),
            *(
                lay_out(block, cells, self._look, wrap=is_wrapped, split=is_wrapped, strict=True)
                for block in self.question.blocks
            ),
            FixedSheet([(), *note_lines(self.question.notes, cells, self._look.glyphs)]),
        )

    def _lay_out(self, columns: int, most_lines: int) -> None:
        if self._laid_out_for == (columns, most_lines):
            return
        self._laid_out_for = columns, most_lines
        question, glyphs = self.question, self._look.glyphs
        blocks = _blocks(question)
        for width in _WIDTHS:
            self.width = min(width, columns - 4 if columns >= 60 else columns)
            sheets = [lay_out(block, self.width - 4, self._look, strict=True) for block in blocks]
            notes = note_lines(question.notes, max(1, self.width - 4), glyphs)
            if not any(map(_wraps, sheets)) and len(notes) == len(question.notes):
                break
        edges = [0, *accumulate(map(len, sheets))][-len(question.numbers) - 1 :]
        spans = (range(start, stop) for start, stop in pairwise(edges))
        self.cursor.parts = dict(zip(question.numbers, spans, strict=True))
        # Notes stay in sight, unless they would crowd the content out: then they follow it.
        is_pinned = len(notes) <= (most_lines - 4) * 2 // 5
        self._pinned_notes = notes if is_pinned else []
        self._warnings = []
        if not is_pinned:
            sheets.append(FixedSheet([()] * (most_lines >= _ROOMY_HEIGHT)))
            sheets.append(self._trailing_notes(sum(map(len, sheets))))
        self.scroll.sheet = Page([Section(sheet) for sheet in sheets])
        self._first_change = 0
        for index, sheet in enumerate(sheets):
            if isinstance(sheet, DiffSheet) and not question.opens_at_top:
                self._first_change = sum(map(len, sheets[:index])) + sheet.first_changed_part
                break

    def _trailing_notes(self, first_part: int) -> Sheet:
        notes = sorted(self.question.notes, key=lambda note: -note.tone.value)
        drawn = lines_by_note(notes, max(1, self.width - 4), self._look.glyphs)
        lines: list[Line] = []
        for note, own in zip(notes, drawn, strict=True):
            lines += own
            if note.tone in (Tone.WARNING, Tone.DANGER):
                self._warnings.append((first_part + len(lines) - 1, note))
        return FixedSheet(lines)

    def _warnings_below(self) -> list[Note]:
        """Return the warnings that are out of sight below, the worst first."""
        shown = [spot.part for spot, _ in self.scroll.window()] if self._warnings else []
        return [note for part, note in self._warnings if part > shown[-1]]

    def _fit(self, height: int) -> None:
        self.scroll.height = max(1, height)
        if self.scroll.top == self._opened_at:
            self._show_first_change()

    def _show_first_change(self) -> None:
        scroll, change = self.scroll, Spot(self._first_change)
        scroll.to_start()
        if scroll.moved(scroll.top, scroll.height // 2) < change:
            scroll.top = scroll.moved(change, -(scroll.height // 4))
            scroll.by(0)  # back to the start, if it all fits
        self._opened_at = scroll.top

    def _title(self, above: str, taken: int) -> Line:
        """Return the title, which names the file once the diff's own heading has scrolled away."""
        question = self.question
        title = clean_line([("class:strong", question.title)], strict=True)
        if not (above and self._first_change):
            return title
        subject = plain(clean_line([("", question.subject)], strict=True))
        room = self.width - line_width(title) - taken - 10
        return [*title, ("", "  " + clip_middle(subject, max(1, room), self._look.glyphs.ellipsis))]

    def _risk(self) -> Line:
        risk = self.question.risk
        style = _RISK_STYLES.get(risk)
        return [(style, f"{risk.name} RISK")] if style else []

    def _row(self, line: Line, is_current: bool) -> Line:
        glyphs = self._look.glyphs
        side, lead = ("class:box", glyphs.bar), ("", " ")
        if is_current:
            lead = ("class:current class:accent", glyphs.cursor)
            line = [(f"class:current {style}", text) for style, text in line]
        return [side, lead, *line, ("", " "), side]

    def _border(self, corners: str, left: Line, right: Line) -> Line:
        glyphs = self._look.glyphs
        end = [("", " "), *right, ("", " ")] if right else []
        room = self.width - 4 - line_width(end)
        words = clip(left, max(0, room - 2), glyphs.ellipsis)
        start = [("", " "), *words, ("", " ")] if words else []
        return [
            ("class:box", corners[0] + glyphs.rule),
            *start,
            ("class:box", glyphs.rule * (room - line_width(start))),
            *end,
            ("class:box", glyphs.rule + corners[1]),
        ]
