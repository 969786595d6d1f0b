"""A pager that takes the transcript's place."""

from collections.abc import Callable

from attrs import frozen

from agentrepl.drawing.page import Fixed
from agentrepl.render.fragments import Line
from agentrepl.render.sheet import Sheet
from agentrepl.ui.focus import Focus, Scope
from agentrepl.ui.keys import Count, Key
from agentrepl.ui.scroll import Scroll


@frozen
class Content:
    badge: str
    sheet: Callable[[int], Sheet]  # at a width


class Pane:
    def __init__(self, focus: Focus) -> None:
        self.content: Content | None = None
        self.scroll = Scroll(Fixed([]))
        self._focus = focus

    def open(self, content: Content) -> None:
        self.content = content
        self.scroll.to_start()
        self._focus.open(Scope.PANE)

    def keys(self, count: Count) -> list[Key]:
        scroll = self.scroll
        return [
            Key("down", ("j", "down"), "down", lambda: scroll.by(count())),
            Key("up", ("k", "up"), "up", lambda: scroll.by(-count())),
            Key("start", ("gg", "home"), "to the start", scroll.to_start),
            Key("end", ("G", "end"), "to the end", scroll.to_end),
            Key("close", ("esc", "q"), "close", lambda: self._focus.close(Scope.PANE)),
        ]

    def draw(self, width: int, height: int) -> list[Line]:
        if self.content:
            self.scroll.sheet, self.scroll.height = self.content.sheet(width), max(1, height)
        return [line for _, line in self.scroll.window()][:height]
