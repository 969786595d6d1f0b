"""A big paste, or an image, as one character of the draft: so every key treats it as a unit."""

import os
import re

from agentrepl.records import frozen

_FIRST, _LAST = 0x10F000, 0x10FFFD  # for private use, and beyond what fonts give a meaning
_MARK = re.compile(f"[{chr(_FIRST)}-{chr(_LAST)}]")
_MAX_LINES, _MAX_CHARACTERS = 10, 1000
_IMAGE = re.compile(r'@"([^"\n]+)"')


@frozen
class Whole:
    """A draft as it is sent, with the start and end of each part that is shown as a chip."""

    text: str
    chips: tuple[tuple[int, int], ...] = ()


def is_big(text: str) -> bool:
    return len(text) > _MAX_CHARACTERS or text.count("\n") >= _MAX_LINES


def is_image(text: str) -> bool:
    return bool(_IMAGE.fullmatch(text))


class Chips:
    def __init__(self) -> None:
        self._marks: dict[str, str] = {}
        self._texts: dict[str, str] = {}

    def mark(self, text: str) -> str:
        if text not in self._marks and _FIRST + len(self._marks) <= _LAST:
            self._marks[text] = mark = chr(_FIRST + len(self._marks))
            self._texts[mark] = text
        return self._marks.get(text, text)

    def label(self, character: str) -> str:
        """Empty for one that is no chip."""
        if (text := self._texts.get(character)) is None:
            return ""
        if image := _IMAGE.fullmatch(text):
            return f"[image {os.path.basename(image[1])}]"
        lines = text.count("\n") + (not text.endswith("\n"))
        return f"[pasted {lines:,} lines]" if lines > 1 else f"[pasted {len(text):,} characters]"

    def escaped(self, text: str) -> str:
        """Text from outside, in which nothing can pass for another chip."""
        return _MARK.sub(lambda found: self.mark(found[0]), text)

    def unfold(self, shown: str) -> Whole:
        spans, added = [], 0
        for found in _MARK.finditer(shown):
            if text := self._texts.get(found[0]):
                spans.append((found.start() + added, found.start() + added + len(text)))
                added += len(text) - 1
        text = _MARK.sub(lambda found: self._texts.get(found[0], found[0]), shown)
        return Whole(text, tuple(spans))

    def fold(self, whole: Whole) -> str:
        shown, done = "", 0
        for start, end in whole.chips:
            if done <= start < end <= len(whole.text):
                shown += self.escaped(whole.text[done:start]) + self.mark(whole.text[start:end])
                done = end
        return shown + self.escaped(whole.text[done:])

    def refold(self, text: str) -> str:
        """What was a chip before, and is still word for word the same, is one again."""
        spans = []
        for known in self._marks:
            start = text.find(known)
            while start >= 0:
                spans.append((start, start + len(known)))
                start = text.find(known, start + len(known))
        return self.fold(Whole(text, tuple(sorted(spans, key=lambda span: (span[0], -span[1])))))
