"""Scrolling whatever is in front."""

from collections.abc import Callable

from agentrepl.ui.input.focus import Scope
from agentrepl.ui.input.keys import Key
from agentrepl.ui.parts import Parts


def scroll(parts: Parts, *, lines: int = 0, screens: float = 0) -> None:
    """Two lines of a full screen stay, to keep the place."""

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
