"""Styled text. A style names roles (`class:muted`), which a theme turns into colours."""

from collections.abc import Sequence

Fragment = tuple[str, str]
Line = Sequence[Fragment]


def plain(line: Line) -> str:
    return "".join(text for _, text in line)


def restyle(line: Line, style: str) -> list[Fragment]:
    """The line over a base style, which each fragment's own style overrides."""
    return [(f"{style} {own}", text) for own, text in line]


def sliced(line: Line, start: int, stop: int) -> list[Fragment]:
    """A span of the line's characters, with their styles."""
    kept: list[Fragment] = []
    for style, text in line:
        if stop <= 0:
            break
        if start < len(text):
            kept.append((style, text[max(0, start) : stop]))
        start -= len(text)
        stop -= len(text)
    return kept
