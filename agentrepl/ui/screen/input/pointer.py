"""This module acts on the mouse: the wheel scrolls, a click toggles, and a drag copies.

The keys that scroll are here too, since they do what the wheel does.
"""

from collections.abc import Callable

from agentrepl.ui.screen.browsing.clipboard import Clipboard
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key
from agentrepl.ui.screen.input.mouse import Drag, Gesture, read_mouse
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.window import Window
from agentrepl.view.transcript.items import AnswerText

_WHEEL_LINES = 3


def scroll(window: Window, *, lines: int = 0, screens: float = 0) -> None:
    """Scroll the dialog, a pane or else the transcript.

    Two lines of a full screen stay, to keep the place.
    """

    def amount(height: int) -> int:
        step = max(1, height - 2 if abs(screens) >= 1 else height)
        return lines + int(screens * step) or (1 if screens > 0 else -1)

    tab = window.tab
    if tab.dialog.guard and tab.dialog.box:
        tab.dialog.scroll(amount(tab.dialog.box.scroll.height))
    elif tab.focus.is_open(Scope.PANE):
        tab.pane.by(amount(tab.pane.scroll.height), carry_cursor=bool(screens))
    elif tab.focus.is_open(Scope.SIDE):
        tab.side.by(amount(tab.side.height))
    else:
        tab.viewport.scroll(amount(tab.viewport.height), carry_cursor=bool(screens))


def scrolling_keys(window: Window) -> list[Key]:
    def by(*, lines: int = 0, screens: float = 0) -> Callable[[], None]:
        return lambda: scroll(
            window, lines=lines * window.count(), screens=screens * window.count()
        )

    return [
        Key("half_page_down", ("ctrl-d",), "half a screen down or up", by(screens=0.5)),
        Key("half_page_up", ("ctrl-u",), "half a screen down or up", by(screens=-0.5)),
        Key("page_down", ("ctrl-f",), "a screen down or up", by(screens=1)),
        Key("page_up", ("ctrl-b",), "a screen down or up", by(screens=-1)),
        Key("line_down", ("ctrl-e",), "scroll a line down or up", by(lines=1)),
        Key("line_up", ("ctrl-y",), "scroll a line down or up", by(lines=-1)),
    ]


def use_mouse(window: Window, clipboard: Clipboard, report: str) -> None:
    screen, mouse = window.screen, read_mouse(report)
    if mouse is None:
        return
    top = window.tab_line.height
    if mouse.gesture is Gesture.PRESS and mouse.y < top:
        if tab := window.tab_line.tab_at(mouse.x):
            window.show(tab)
        return
    mouse = mouse._replace(y=max(0, mouse.y - top))
    side_y = screen.side_line(mouse.x, mouse.y)
    if mouse.gesture in (Gesture.WHEEL_UP, Gesture.WHEEL_DOWN):
        lines = _WHEEL_LINES if mouse.gesture is Gesture.WHEEL_DOWN else -_WHEEL_LINES
        if side_y is not None:
            window.tab.side.by(lines, side_y)
        elif window.tab.focus.current is Scope.SIDE:
            window.tab.viewport.scroll(lines)
        else:
            scroll(window, lines=lines)
    elif mouse.gesture is Gesture.PRESS:
        is_free = side_y is None and window.tab.focus.current not in (Scope.DIALOG, Scope.LINE)
        screen.drag = Drag(screen.seen, mouse.x, mouse.y) if is_free else None
    elif drag := screen.drag:
        drag.move(mouse.x, mouse.y)
        if mouse.gesture is Gesture.RELEASE:
            screen.drag = None
            if drag.has_moved:
                clipboard.copy(drag.text(), "selection")
            else:
                _click(window.tab, mouse.y)


def _click(tab: Tab, y: int) -> None:
    place = tab.viewport.place_at(y)
    if place and tab.focus.current in (Scope.PROMPT, Scope.BROWSE, Scope.SIDE):
        tab.focus.close(Scope.SIDE)
        tab.focus.open(Scope.BROWSE)
        tab.viewport.point_at(place.entry)
        # A click to give the window the focus must not fold an answer away.
        if not isinstance(place.entry, AnswerText):
            tab.browser.toggle()
