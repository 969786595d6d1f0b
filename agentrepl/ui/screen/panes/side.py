"""The side pane shows pinned items, each in full in its own share of the height."""

from collections.abc import Callable
from itertools import islice

from attrs import define

from agentrepl.ui.screen.footer.status import draw_rule
from agentrepl.ui.screen.input.focus import Focus, Scope
from agentrepl.ui.screen.input.keys import Count, Key
from agentrepl.ui.screen.panes.pane import Scroll, Spot
from agentrepl.view.formatters.view import Fold
from agentrepl.view.rows.page import Page, PageSpec
from agentrepl.view.rows.page_cache import PageCache
from agentrepl.view.text.fragments import Line
from agentrepl.view.transcript.items import Item, Row

_LEAST_LINES = 5  # of a pin: its header, three lines of it, and the rule beneath


@define(eq=False)
class _Pin:
    item: Item
    scroll: Scroll
    follows: bool  # a live item shows its end, until the user scrolls


class SidePane:
    """Holds the pinned items, and scrolls each by itself."""

    def __init__(self, pages: PageCache, focus: Focus) -> None:
        self._pages = pages
        self._focus = focus
        self._pins: list[_Pin] = []
        self._chosen = 0
        self._pin_at: list[_Pin] = []  # by line of the last frame

    @property
    def items(self) -> list[Item]:
        return [pin.item for pin in self._pins if pin.item.is_present]

    @property
    def height(self) -> int:
        return self._pins[self._chosen].scroll.height if self._pins else 1

    def toggle(self, item: Item) -> None:
        kept = [pin for pin in self._pins if pin.item is not item]
        if len(kept) == len(self._pins):
            kept.append(_Pin(item, Scroll(Page([])), follows=not item.is_settled))
            self._chosen = len(kept) - 1
        self._keep(kept)

    def keys(self, count: Count, open_item: Callable[[Item], None]) -> list[Key]:
        def item() -> Item:
            return self._pins[self._chosen].item

        def leave() -> None:
            self._focus.close(Scope.SIDE)

        return [
            Key("down", ("j", "down"), "scroll down", lambda: self.by(count())),
            Key("up", ("k", "up"), "scroll up", lambda: self.by(-count())),
            Key("start", ("gg", "home"), "to the start", lambda: self._to_end(False)),
            Key("end", ("G", "end"), "to the end", lambda: self._to_end(True)),
            Key("next_pin", ("J",), "next pin", lambda: self._choose(count())),
            Key("previous_pin", ("K",), "previous pin", lambda: self._choose(-count())),
            Key("open", ("o", "enter"), "open it full screen", lambda: open_item(item())),
            Key("unpin", ("p",), "unpin", lambda: self.toggle(item())),
            Key("close", ("esc", "ctrl-w", "q"), "back to the transcript", leave),
        ]

    def by(self, lines: int, y: int | None = None) -> None:
        """Scroll the chosen pin, or the one at a line of the pane."""
        pins = self._pins[self._chosen :] if y is None else self._pin_at[y:]
        if pins:
            pins[0].scroll.by(lines)
            pins[0].follows = not pins[0].scroll.lines_below() and lines > 0

    def draw(self, width: int, height: int) -> list[Line]:
        self._keep([pin for pin in self._pins if pin.item.is_present])
        room = max(1, height // _LEAST_LINES)
        first = max(0, self._chosen - room + 1)
        pins = self._pins[first : first + room]
        for pin in pins:
            pin.scroll.sheet = self._pages.page(pin.item, PageSpec(Fold.FULL, width, is_pane=True))
        lines: list[Line] = []
        self._pin_at = []
        for pin, share in zip(
            pins, _shares([_size(pin, height) + 1 for pin in pins], height), strict=True
        ):
            drawn = self._draw_pin(pin, width, max(1, share - 1))
            lines += drawn
            self._pin_at += [pin] * len(drawn)
        return lines[:height]

    def _draw_pin(self, pin: _Pin, width: int, height: int) -> list[Line]:
        glyphs, scroll = self._pages.look.glyphs, pin.scroll
        scroll.height = height
        if pin.follows:
            scroll.to_end()
            if self._is_live_with_details(pin.item):  # a small pin would show those and no output
                scroll.by(-len(scroll.sheet.lines(len(scroll.sheet) - 1)))
        # The header stays, so the line beneath it counts as scrolled away.
        _, *body = (line for _, line in scroll.window())
        is_chosen = self._focus.current is Scope.SIDE and pin is self._pins[self._chosen]
        mark = ("class:accent", glyphs.cursor if is_chosen else " ")
        lines = [[mark, *line[1:]] for line in (scroll.sheet.lines(0)[0], *body)]
        notes = [f"{glyphs.up} {scroll.top.part:,}"] if scroll.top > Spot(0) else []
        if below := scroll.lines_below():
            notes.append(f"{glyphs.down} {below:,}")
        if len(self._pins) > 1:
            notes.append(f"pin {self._pins.index(pin) + 1} of {len(self._pins)}")
        note = [("class:muted", "  ".join(notes))] if notes else []
        return [*lines, draw_rule([], note, width, glyphs)]

    def _is_live_with_details(self, item: Item) -> bool:
        return (
            isinstance(item, Row) and not item.is_settled and bool(self._pages.view(item).details)
        )

    def _keep(self, pins: list[_Pin]) -> None:
        self._pins, self._chosen = pins, max(0, min(self._chosen, len(pins) - 1))
        if not pins and self._focus.is_open(Scope.SIDE):
            self._focus.close(Scope.SIDE)

    def _choose(self, steps: int) -> None:
        self._chosen = max(0, min(self._chosen + steps, len(self._pins) - 1))

    def _to_end(self, follows: bool) -> None:
        pin = self._pins[self._chosen]
        pin.follows = follows
        pin.scroll.to_start()


def _size(pin: _Pin, most: int) -> int:
    sheet = pin.scroll.sheet
    return sum(
        1 for _ in islice((_ for part in range(len(sheet)) for _ in sheet.lines(part)), most)
    )


def _shares(wanted: list[int], total: int) -> list[int]:
    """Divide the height equally, giving what a short pin does not need to the others."""
    shares = [0] * len(wanted)
    for done, index in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        shares[index] = min(wanted[index], total // (len(wanted) - done))
        total -= shares[index]
    return shares
