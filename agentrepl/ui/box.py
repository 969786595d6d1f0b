"""A question drawn in its frame. The content scrolls, and the choices are always in sight."""

from itertools import islice

from agentrepl.drawing.page import Fixed, Page, Section
from agentrepl.formatters.words import plural
from agentrepl.render.blocks import Text
from agentrepl.render.cells import clip, line_width, pad
from agentrepl.render.clean import clean_line
from agentrepl.render.fragments import Fragment, Line
from agentrepl.render.layout import Look, lay_out
from agentrepl.ui.guard import Guard
from agentrepl.ui.questions import Question
from agentrepl.ui.scroll import Scroll

_WIDTHS = (64, 88, 116)  # the narrowest is taken in which the content does not wrap
_SAMPLED_PARTS = 60
_ROOMY_HEIGHT = 12


class Box:
    def __init__(self, question: Question, look: Look) -> None:
        self.question = question
        self.scroll = Scroll(Fixed([]))
        self.width = 0
        self._look = look
        self._laid_out_for: tuple[int, bool] | None = None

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
        self._lay_out(columns, is_roomy)
        glyphs, cells = self._look.glyphs, max(1, self.width - 4)
        footer = [*[()] * is_roomy, self._choices(cells, guard)]
        self.scroll.height = max(1, most_lines - 2 - len(footer))
        content = [line for _, line in self.scroll.window()]
        below = self.scroll.lines_below()
        above = f"{glyphs.up} more" if self.scroll.top > (0, 0) else ""
        more = f"{glyphs.down} {plural(below, 'more line')}" if below else ""
        side = ("class:box", glyphs.bar)
        title = clean_line([("class:strong", self.question.title)], strict=True)
        return [
            self._border(glyphs.corners[:2], title, above),
            *([side, ("", " "), *pad(line, cells), ("", " "), side] for line in content + footer),
            self._border(glyphs.corners[2:], [("class:warning", more)] if more else [], position),
        ]

    def _lay_out(self, columns: int, is_roomy: bool) -> None:
        if self._laid_out_for == (columns, is_roomy):
            return
        self._laid_out_for = columns, is_roomy
        for width in _WIDTHS:
            self.width = min(width, columns - 4 if columns >= 60 else columns)
            page = self._page(max(1, self.width - 4), is_roomy)
            if all(len(page.lines(part)) == 1 for part in islice(range(len(page)), _SAMPLED_PARTS)):
                break
        self.scroll.sheet = page

    def _page(self, cells: int, is_roomy: bool) -> Page:
        notes = f" {self._look.glyphs.dot} ".join(self.question.notes)
        blocks = [*self.question.blocks, Text(notes, "class:muted")]
        sections = [Section(lay_out(block, cells, self._look, strict=True)) for block in blocks]
        if notes and is_roomy:
            sections.insert(-1, Section(Fixed([()])))
        return Page(sections)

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
