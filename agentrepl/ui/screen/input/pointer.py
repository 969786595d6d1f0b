"""This module acts on the mouse: the wheel scrolls, a click toggles, and a drag copies.

The keys that scroll are here too, since they do what the wheel does.
"""

from collections.abc import Callable

from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key
from agentrepl.ui.screen.input.mouse import Drag, Gesture, read_mouse
from agentrepl.ui.screen.layout import Screen
from agentrepl.ui.screen.parts import Parts
from agentrepl.view.transcript.items import AnswerText

_WHEEL_LINES = 3


def scroll(parts: Parts, *, lines: int = 0, screens: float = 0) -> None:
    """Scroll the dialog, a pane or else the transcript.

    Two lines of a full screen stay, to keep the place.
    """

    def amount(height: int) -> int:
        step = max(1, height - 2 if abs(screens) >= 1 else height)
        return lines + int(screens * step) or (1 if screens > 0 else -1)

    if parts.dialog.guard and parts.dialog.box:
        parts.dialog.scroll(amount(parts.dialog.box.scroll.height))
    elif parts.focus.is_open(Scope.PANE):
        parts.pane.by(amount(parts.pane.scroll.height), carry_cursor=bool(screens))
    elif parts.focus.is_open(Scope.SIDE):
        parts.side.by(amount(parts.side.height))
    else:
        parts.viewport.scroll(amount(parts.viewport.height), carry_cursor=bool(screens))


def scrolling_keys(parts: Parts) -> list[Key]:
    def by(*, lines: int = 0, screens: float = 0) -> Callable[[], None]:
        return lambda: scroll(parts, lines=lines * parts.count(), screens=screens * parts.count())

    return [
        Key("half_page_down", ("ctrl-d",), "half a screen down or up", by(screens=0.5)),
        Key("half_page_up", ("ctrl-u",), "half a screen down or up", by(screens=-0.5)),
        Key("page_down", ("ctrl-f",), "a screen down or up", by(screens=1)),
        Key("page_up", ("ctrl-b",), "a screen down or up", by(screens=-1)),
        Key("line_down", ("ctrl-e",), "scroll a line down or up", by(lines=1)),
        Key("line_up", ("ctrl-y",), "scroll a line down or up", by(lines=-1)),
    ]


def use_mouse(parts: Parts, screen: Screen, report: str) -> None:
    mouse = read_mouse(report)
    if mouse is None:
        return
    side_y = screen.side_line(mouse.x, mouse.y)
    if mouse.gesture in (Gesture.WHEEL_UP, Gesture.WHEEL_DOWN):
        lines = _WHEEL_LINES if mouse.gesture is Gesture.WHEEL_DOWN else -_WHEEL_LINES
        if side_y is not None:
            parts.side.by(lines, side_y)
        elif parts.focus.current is Scope.SIDE:
            parts.viewport.scroll(lines)
        else:
            scroll(parts, lines=lines)
    elif mouse.gesture is Gesture.PRESS:
        is_free = side_y is None and parts.focus.current not in (Scope.DIALOG, Scope.LINE)
        screen.drag = Drag(screen.seen, mouse.x, mouse.y) if is_free else None
    elif drag := screen.drag:
        drag.move(mouse.x, mouse.y)
        if mouse.gesture is Gesture.RELEASE:
            screen.drag = None
            if drag.has_moved:
                parts.copier.clipboard.copy(drag.text(), "selection")
            else:
                _click(parts, mouse.y)


def _click(parts: Parts, y: int) -> None:
    place = parts.viewport.place_at(y)
    if place and parts.focus.current in (Scope.PROMPT, Scope.BROWSE, Scope.SIDE):
        parts.focus.close(Scope.SIDE)
        parts.focus.open(Scope.BROWSE)
        parts.viewport.point_at(place.entry)
        # A click to give the window the focus must not fold an answer away.
        if not isinstance(place.entry, AnswerText):
            parts.browser.toggle()
