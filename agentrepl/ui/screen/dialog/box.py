"""This module draws a question in its frame. The content scrolls, and the choices stay in sight."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from agentrepl.core.calls import Status
from agentrepl.core.decision import Risk
from agentrepl.ui.questions.question import Field, Note, Question, Tone
from agentrepl.ui.screen.dialog.body import cut_mark, cut_words, fits, fitted_sheets, hidden_lines
from agentrepl.ui.screen.dialog.guard import Guard
from agentrepl.ui.screen.input.editing import draw_document
from agentrepl.ui.screen.panes.pane import Scroll, Spot
from agentrepl.view.rows.page import FixedSheet, Page, Section, pane_page
from agentrepl.view.text.blocks import Block, Styled
from agentrepl.view.text.cells import clip, clip_middle, cut, line_width, pad, wrap
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Fragment, Line, plain
from agentrepl.view.text.glyphs import Glyphs, with_glyphs
from agentrepl.view.text.layout import lay_out
from agentrepl.view.text.sheet import Look, Sheet

_GAP = ("", "   ")
_MAX_CHARACTERS = 2000
_STYLES = {Tone.FINE: "class:success", Tone.WARNING: "class:warning", Tone.DANGER: "class:error"}

_MAX_WIDTH = 116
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


def _blocks(question: Question) -> list[Block]:
    """Return a question's blocks, with one for each numbered choice for the cursor to find."""
    blocks = list(question.blocks)
    if question.numbers and isinstance(listed := blocks[-1], Styled):
        blocks[-1:] = [Styled([line]) for line in listed.lines]
    return blocks


class Box:
    """Draws the questions of one interview, and keeps the scroll position and the cursor.

    Its width depends on the screen alone, and it never shrinks, so nothing moves under the eye.
    `asides` are keys that are shown beside the choices, and answer nothing.
    """

    def __init__(
        self, question: Question, look: Look, typed: Buffer, asides: Mapping[str, str] = _ASIDES
    ) -> None:
        self.question = question
        self.scroll = Scroll(FixedSheet([]))
        self.cursor = ListCursor()
        self.width = 0
        self.label: Callable[[], str] = lambda: ""  # names its tab, if there are several
        self._asides = asides
        self._look = look
        self._typed = typed
        self._laid_out_for: tuple[int, int] | None = None
        self._seeks_lead = False
        self._pinned_notes: list[Line] = []
        self._warnings: list[tuple[int, Note]] = []  # not pinned; each with its last part
        self._tallest: dict[int, int] = {}  # the most lines drawn so far, by the room there was

    def show(self, question: Question, *, keeps_place: bool) -> None:
        """Draw another question from now on: the next step, or this one with newer content."""
        self._seeks_lead = question.blocks is not self.question.blocks
        self.question, self.cursor = question, ListCursor()
        if not keeps_place:
            self.scroll.to_start()
        self.forget()

    def forget(self) -> None:
        self._laid_out_for = None

    def parked_line(self, cells: int, position: str, does: str = "to answer") -> Line:
        glyphs, question = self._look.glyphs, self.question
        tail = [("", "  "), ("class:key", "Tab"), ("class:warning", f" {does}")]
        if position and (cells >= 60 or "refused" in position):
            tail.append(("class:muted", f" {glyphs.dot} {position}"))
        words = [("class:warning class:strong", f"? {self._heading(cells)}  ")]
        words += clean_line([("", with_glyphs(question.subject[:500], glyphs))], strict=True)
        return [*clip(words, max(0, cells - line_width(tail)), glyphs.ellipsis), *tail]

    def draw(self, columns: int, most_lines: int, guard: Guard, position: str) -> list[Line]:
        self.width = min(_MAX_WIDTH, columns - 4 if columns >= 60 else columns)
        glyphs, cells = self._look.glyphs, max(1, self.width - 4)
        is_roomy = most_lines >= _ROOMY_HEIGHT
        asking = self._asking(cells, most_lines, guard)
        self._lay_out(cells, most_lines, most_lines - 2 - len(asking) - is_roomy)
        footer = [*self._pinned_notes, *[()] * (is_roomy and bool(self._pinned_notes)), *asking]
        content, hidden = self._content(cells, most_lines - 2 - len(footer), is_roomy)
        height = max(len(content) + len(footer) + 2, self._tallest.get(most_lines, 0))
        self._tallest = {most_lines: height}
        padding: list[Line] = [()] * (height - len(content) - len(footer) - 2)
        content += [(line, False) for line in (*padding, *footer)]
        risk, place = self._risk(), [("class:muted", position)] if position else []
        return [
            self._border(glyphs.corners[:2], self._title(line_width(risk)), risk),
            *(self._row(pad(line, cells), is_current) for line, is_current in content),
            self._border(glyphs.corners[2:], [("class:warning", hidden)] if hidden else [], place),
        ]

    def page(self, width: int, is_wrapped: bool) -> Page:
        """Lay the whole question out for a pane."""
        cells = max(1, width - 2)
        title = [*clean_line([("class:heading", self._heading(cells))]), ("", "  "), *self._risk()]
        return pane_page(
            FixedSheet([clip(title, cells, self._look.glyphs.ellipsis)]),
            *(
                lay_out(block, cells, self._look, wrap=is_wrapped, split=is_wrapped, strict=True)
                for block in self.question.blocks
            ),
            FixedSheet([(), *note_lines(self.question.notes, cells, self._look.glyphs)]),
        )

    def _asking(self, cells: int, most_lines: int, guard: Guard) -> list[Line]:
        """Draw the choices, or the text that is being typed."""
        question, glyphs = self.question, self._look.glyphs
        if question.entry:
            room = max(3, most_lines // 2)
            return entry_lines(question.entry, self._typed.document, cells, room, glyphs)
        asides = {"Esc": "back"} if question.is_follow_up else self._asides
        asides = {"Esc": f"stop the {question.work.name}"} if question.work else asides
        asides = {"Enter": "choose", **asides} if self.cursor.key else asides
        room = max(1, min(3, (most_lines - 1) // 4))
        return choice_lines(question, asides, guard, cells, room, glyphs)

    def _content(
        self, cells: int, height: int, is_roomy: bool
    ) -> tuple[list[tuple[Line, bool]], str]:
        """Draw the blocks in at most `height` lines, each with whether the cursor is on it.

        The text is for the border: what is out of sight, where there is no line to say so.
        """
        scroll, glyphs = self.scroll, self._look.glyphs
        before: list[Line] = []
        after: list[Line] = [()] * is_roomy
        scroll.height, hidden = max(1, height - is_roomy), ""
        if height <= 1:
            hidden = cut_words(*hidden_lines(scroll), glyphs)
        elif not fits([scroll.sheet], scroll.height):
            marks_top = height >= _ROOMY_HEIGHT // 2 and scroll.top > (0, 0)
            scroll.height = height - 1 - marks_top
            unseen = self._warnings_below() if scroll.height > 1 else []
            scroll.height -= bool(unseen)
            above, below = hidden_lines(scroll)
            hints = self._scroll_hints()
            if marks_top:
                before = [cut_mark(cut_words(above, 0, glyphs), hints[:1], cells, glyphs)]
            words = cut_words(0 if marks_top else above, below, glyphs)
            after = [cut_mark(words, hints, cells, glyphs) if words else ()]
            if unseen:
                after.append(reminder_line(self._warnings_below(), cells, glyphs))
        shown = [(line, self.cursor.is_on(spot.part)) for spot, line in scroll.window()]
        return [*((x, False) for x in before), *shown, *((x, False) for x in after)], hidden

    def _scroll_hints(self) -> list[str]:
        if self.question.entry:
            return ["PgUp/PgDn scroll"]
        return ["j/k scroll", *(["o open"] if "o" in self._asides else [])]

    def _lay_out(self, cells: int, most_lines: int, height: int) -> None:
        """Lay the question out, given the `height` that its blocks and notes have between them."""
        # The keys take more or fewer lines as the user types, which must not move the content.
        if self._laid_out_for == (cells, most_lines):
            return
        self._laid_out_for = cells, most_lines
        question, is_roomy = self.question, most_lines >= _ROOMY_HEIGHT
        notes = note_lines(question.notes, cells, self._look.glyphs)
        room = height - len(notes) - (is_roomy and bool(notes))
        sheets = fitted_sheets(_blocks(question), cells, room, self._look)
        edges = [0, *accumulate(map(len, sheets))][-len(question.numbers) - 1 :]
        spans = (range(start, stop) for start, stop in pairwise(edges))
        self.cursor.parts = dict(zip(question.numbers, spans, strict=True))
        # Notes stay in sight, unless they would crowd the content out: then they follow it.
        is_pinned = len(notes) <= (most_lines - 4) * 2 // 5
        self._pinned_notes = notes if is_pinned else []
        self._warnings = []
        if not is_pinned:
            sheets.append(FixedSheet([()] * is_roomy))
            sheets.append(self._trailing_notes(sum(map(len, sheets))))
        self.scroll.sheet = Page([Section(sheet) for sheet in sheets])
        if self._seeks_lead and not fits(before := sheets[: question.lead], height // 2):
            self.scroll.top = Spot(sum(map(len, before)))
        self._seeks_lead = False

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

    def _heading(self, cells: int) -> str:
        """Return the title after its tab's label, of which a narrow screen shows the number."""
        label = self.label() if cells >= 60 else self.label().partition(" ")[0]
        return f" {self._look.glyphs.dot} ".join(filter(None, [label, self.question.title]))

    def _title(self, taken: int) -> Line:
        """Return the title, which names the file once the diff's own heading has scrolled away."""
        title, top = (
            clean_line([("class:strong", self._heading(self.width))], strict=True),
            self.scroll.top,
        )
        if not (top > (0, 0) and (location := self.scroll.sheet.location(top.part))):
            return title
        subject = plain(clean_line([("", location.path)], strict=True))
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
