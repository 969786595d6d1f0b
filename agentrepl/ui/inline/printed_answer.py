"""How much of a streaming answer is printed, and how much more of it can be."""

from agentrepl.drawing.page import Page
from agentrepl.render.glyphs import Glyphs
from agentrepl.render.markdown.document import EMPTY, Kind
from agentrepl.render.markdown.rows import extend
from agentrepl.transcript.items import Answer


class PrintedAnswer:
    """The place is kept in characters, because at another width the parts are other ones."""

    def __init__(self, answer: Answer, glyphs: Glyphs) -> None:
        self.answer = answer
        self._glyphs = glyphs
        self._document = EMPTY
        self._characters = 0
        self._part = 0
        self._width = 0

    @property
    def has_begun(self) -> bool:
        return self._part > 0

    def next_part(self, page: Page, width: int) -> int:
        """The first one that is not printed."""
        if self._width != width and self.has_begun:
            self._part = _parts_within(page, 0, self._characters + self._unstreamed())
        self._width = width
        return self._part

    def settled_parts(self, page: Page, width: int) -> int:
        """How many parts will look the same whatever follows."""
        document = self._document = extend(self._document, self.answer.text, self._glyphs)
        checkpoint = document.checkpoint
        settled = checkpoint.offset
        # A table's columns are as wide as its widest cell, which may be yet to come.
        if (
            checkpoint.block is not None
            and (first := document[checkpoint.block]).kind is Kind.TABLE
        ):
            settled = first.start
        return _parts_within(page, self.next_part(page, width), settled - self._characters)

    def advance(self, page: Page, stop: int) -> None:
        self._characters += sum(len(page.source(part)) for part in range(self._part, stop))
        self._part = stop

    def _unstreamed(self) -> int:
        """White space at the start, which the finished text has and the streamed one lacked."""
        return max(0, self.answer.text.find(self._document.source))


def _parts_within(page: Page, part: int, characters: int) -> int:
    """From `part`, the first one that does not end within so many characters."""
    while part < len(page) and (characters := characters - len(page.source(part))) >= 0:
        part += 1
    return part
