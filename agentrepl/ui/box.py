"""A question drawn in its frame. The content scrolls, and the choices are always in sight."""

from agentrepl.drawing.page import Fixed, Page, Section
from agentrepl.formatters.words import plural
from agentrepl.render.blocks import Diff, Text
from agentrepl.render.cells import clip, clip_middle, line_width, pad
from agentrepl.render.clean import clean_line
from agentrepl.render.fragments import Fragment, Line, plain
from agentrepl.render.layout import Look, first_change, lay_out
from agentrepl.render.sheet import Sheet
from agentrepl.ui.guard import Guard
from agentrepl.ui.questions import Question
from agentrepl.ui.scroll import Scroll, Spot

_WIDTHS = (64, 88, 116)  # the narrowest is taken in which the content does not wrap
_SAMPLED_PARTS = 60
_ROOMY_HEIGHT = 12


def _wraps(sheet: Sheet) -> bool:
    return any(len(sheet.lines(part)) > 1 for part in range(min(len(sheet), _SAMPLED_PARTS)))


class Box:
    def __init__(self, question: Question, look: Look) -> None:
        self.question = question
        self.scroll = Scroll(Fixed([]))
        self.width = 0
        self._look = look
        self._laid_out_for: tuple[int, int] | None = None
        self._pinned_notes: list[Line] = []
        self._first_change = 0  # a part of the content
        self._opened_at = Spot(0)  # until the user scrolls, the first change is kept in sight

    def forget(self) -> None:
        self._laid_out_for = None

    def parked_line(self, cells: int, position: str) -> Line:
        glyphs, question = self._look.glyphs, self.question
        tail = [("", "  "), ("class:key", "Tab"), ("class:warning", " to answer")]
        if position and cells >= 60:
            tail.append(("class:muted", f" {glyphs.dot} {position}"))
        words = [("class:warning class:strong", f"? {question.title}  ")]
        words += clean_line([("", question.subject[:500])], strict=True)
        return [*clip(words, max(0, cells - line_width(tail)), glyphs.ellipsis), *tail]

    def draw(self, columns: int, most_lines: int, guard: Guard, position: str) -> list[Line]:
        is_roomy = most_lines >= _ROOMY_HEIGHT
        self._lay_out(columns, most_lines)
        glyphs, cells = self._look.glyphs, max(1, self.width - 4)
        footer = [*[()] * is_roomy, *self._pinned_notes, self._choices(cells, guard)]
        self.scroll.height = max(1, most_lines - 2 - len(footer))
        if self.scroll.top == self._opened_at:
            self._show_first_change()
        content = [line for _, line in self.scroll.window()]
        below = self.scroll.lines_below()
        above = f"{glyphs.up} more" if self.scroll.top > (0, 0) else ""
        more = f"{glyphs.down} {plural(below, 'more line')}" if below else ""
        side = ("class:box", glyphs.bar)
        return [
            self._border(glyphs.corners[:2], self._title(above), above),
            *([side, ("", " "), *pad(line, cells), ("", " "), side] for line in content + footer),
            self._border(glyphs.corners[2:], [("class:warning", more)] if more else [], position),
        ]

    def _lay_out(self, columns: int, most_lines: int) -> None:
        if self._laid_out_for == (columns, most_lines):
            return
        self._laid_out_for = columns, most_lines
        notes = Text(f" {self._look.glyphs.dot} ".join(self.question.notes), "class:muted")
        for width in _WIDTHS:
            self.width = min(width, columns - 4 if columns >= 60 else columns)
            sheets = [
                lay_out(block, self.width - 4, self._look, strict=True)
                for block in (*self.question.blocks, notes)
            ]
            if not any(map(_wraps, sheets)):
                break
        # Notes stay in sight, unless they would crowd the content out: then they follow it.
        lines = [line for part in range(len(sheets[-1])) for line in sheets[-1].lines(part)]
        self._pinned_notes = lines if len(lines) <= most_lines // 4 else []
        if self._pinned_notes:
            sheets.pop()
        self.scroll.sheet = Page([Section(sheet) for sheet in sheets])
        self._first_change = 0
        for index, block in enumerate(self.question.blocks):
            if isinstance(block, Diff):
                self._first_change = sum(map(len, sheets[:index])) + first_change(sheets[index])
                break

    def _show_first_change(self) -> None:
        scroll, change = self.scroll, Spot(self._first_change)
        scroll.to_start()
        if scroll.moved(scroll.top, scroll.height // 2) < change:
            scroll.top = scroll.moved(change, -(scroll.height // 4))
            scroll.by(0)  # back to the start, if it all fits
        self._opened_at = scroll.top

    def _title(self, above: str) -> Line:
        """It names the file once the diff's own heading has scrolled away."""
        question = self.question
        title = clean_line([("class:strong", question.title)], strict=True)
        if not (above and self._first_change):
            return title
        subject = plain(clean_line([("", question.subject)], strict=True))
        room = self.width - line_width(title) - len(above) - 10
        return [*title, ("", "  " + clip_middle(subject, max(1, room), self._look.glyphs.ellipsis))]

    def _choices(self, cells: int, guard: Guard) -> Line:
        line: list[Fragment] = []
        for key, words in self.question.choices.items():
            key_style, style = ("class:muted",) * 2 if guard.is_deaf else ("class:key", "")
            if key == guard.pending:
                key_style = style = "class:mode"
            line += [(key_style, key), (style, f" {words}" if words else ""), ("", "   ")]
        for words in (" read the transcript", " park"):
            tab = [("class:key", "Tab"), ("class:muted", words)]
            if line_width(line) + line_width(tab) <= cells:
                return [*pad(line, cells - line_width(tab)), *tab]
        return clip(line[:-1], cells, self._look.glyphs.ellipsis)

    def _border(self, corners: str, left: Line, right: str) -> Line:
        glyphs = self._look.glyphs
        end = [("class:muted", f" {right} ")] if right else []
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
