"""What the mouse does: the wheel scrolls, a click toggles, and a drag selects and copies."""

from agentrepl.transcript.items import Answer
from agentrepl.ui.input.drag import Drag
from agentrepl.ui.input.focus import Scope
from agentrepl.ui.input.mouse import Gesture, read_mouse
from agentrepl.ui.input.scrolling import scroll
from agentrepl.ui.parts import Parts
from agentrepl.ui.screen import Screen

_WHEEL_LINES = 3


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
        if not isinstance(place.entry, Answer):
            parts.browser.toggle()
