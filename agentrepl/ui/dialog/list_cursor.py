"""The cursor in a dialog's numbered list."""

from collections.abc import Mapping

from agentrepl.ui.panes.scroll import Scroll


class ListCursor:
    """It starts on no choice, and only a step down brings it in, so a stray Enter picks nothing."""

    def __init__(self) -> None:
        self.parts: Mapping[str, range] = {}  # of the content, for each choice's key
        self.key = ""

    def is_on(self, part: int) -> bool:
        return part in self.parts.get(self.key, ())

    def step(self, direction: int, scroll: Scroll) -> None:
        """To the next choice once that is in sight. Until then, and past the ends, it scrolls."""
        keys = ["", *self.parts]
        index = keys.index(self.key) + direction
        target = keys[index] if 0 <= index < len(keys) else ""
        if not self._is_in_sight(target, scroll):
            scroll.by(direction)
        if self._is_in_sight(target, scroll):
            self.key = target
            self._show_whole(direction, scroll)

    def chosen(self, scroll: Scroll) -> str:
        """Nothing, while the cursor is scrolled away."""
        return self.key if self._is_in_sight(self.key, scroll) else ""

    def _show_whole(self, direction: int, scroll: Scroll) -> None:
        """A choice that wraps is scrolled in, as far as it fits."""
        rows = sum(len(scroll.sheet.lines(part)) for part in self.parts[self.key])
        shown = sum(self.is_on(spot.part) for spot, _ in scroll.window())
        scroll.by(direction * (min(rows, scroll.height) - shown))

    def _is_in_sight(self, key: str, scroll: Scroll) -> bool:
        return any(spot.part in self.parts.get(key, ()) for spot, _ in scroll.window())
