"""Making outside text safe to draw. What stands in for a character is always ASCII."""

import re

from agentrepl.view.text.cells import clusters, is_narrow, width
from agentrepl.view.text.fragments import Fragment, Line, plain

_CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
# Unicode's default-ignorable characters, and whatever passes for a space.
_INVISIBLES = (
    r"\xa0\xad\u034f\u061c\u115f\u1160\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200c\u200e\u200f"
    r"\u202f\u205f-\u206f\u2800\u3000\u3164\ufe00-\ufe0e\ufeff\uffa0\ufff0-\ufffc"
    r"\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_PICTURES = r"\u2190-\u21aa\u2300-\u23ff\u25a0-\u27bf\u2b00-\u2b55\U0001f000-\U0001faff"
_UNSAFE = re.compile(f"[{_CONTROLS}]")
# A joiner or a selector inside an emoji is seen in the picture that it makes.
_UNSEEN = re.compile(
    rf"[{_CONTROLS}{_INVISIBLES}]|(?<![{_PICTURES}])\ufe0f"
    rf"|(?<![{_PICTURES}\ufe0f])\u200d|\u200d(?![{_PICTURES}])"
)
_LINE_START = re.compile(r"(?<![^\n\t])[^\x00-\u02ff]+")


def clean(text: str) -> str:
    """Text with no controls but newline and tab: the others are spelled `^[` or `<U+202E>`."""
    if text.isascii() and text.isprintable():
        return text
    return _spell_baseless(_UNSAFE.sub(_spell_match, text.replace("\r\n", "\n")))


def reveal(text: str) -> str:
    """As `clean`, for text to be approved: invisible characters and `\\r` are spelled too."""
    return _spell_baseless(_UNSEEN.sub(_spell_match, text))


def clean_line(line: Line, *, strict: bool = False, tab_cells: int = 4) -> list[Fragment]:
    """Fragments for one screen line, each made of whole clusters. `strict` is as `reveal`."""
    whole = plain(line)
    if whole.isprintable() and (whole.isascii() or (not strict and is_narrow(whole))):
        return list(line)
    pattern = _UNSEEN if strict else _UNSAFE
    spelled: list[Fragment] = []
    for style, text in line:
        first, *others = (text if strict else text.replace("\r\n", "\n")).split("\n")
        spelled.append((style, pattern.sub(_spell_match, first)))
        for other in others:
            spelled += [(f"{style} class:muted", "\\n"), (style, pattern.sub(_spell_match, other))]
    if not is_narrow(whole):
        spelled = [(style, _spell_baseless(text)) for style, text in _join_clusters(spelled)]
    return _expand_tabs(spelled, tab_cells) if "\t" in whole else spelled


def _spell(character: str) -> str:
    code = ord(character)
    return f"^{chr(code ^ 0x40)}" if code < 0x80 else f"<U+{code:04X}>"


def _spell_match(match: re.Match[str]) -> str:
    return _spell(match[0])


def _spell_baseless(text: str) -> str:
    """With nothing before it, a zero-width character would attach to the margin."""

    def spell_start(match: re.Match[str]) -> str:
        run = match[0]
        count = next((index for index, each in enumerate(run) if width(each)), len(run))
        return "".join(map(_spell, run[:count])) + run[count:]

    return text if text.isascii() else _LINE_START.sub(spell_start, text)


def _join_clusters(line: list[Fragment]) -> list[Fragment]:
    """A cluster that lies across fragments moves into the first of them."""
    if len(line) < 2:
        return line
    whole = plain(line)
    remaining = iter(clusters(whole))
    joined: list[Fragment] = []
    done = end = 0
    for style, text in line:
        start = done
        end += len(text)
        while done < end:
            done += len(next(remaining)[0])
        if done > start:
            joined.append((style, whole[start:done]))
    return joined


def _expand_tabs(line: Line, tab_cells: int) -> list[Fragment]:
    expanded: list[Fragment] = []
    column = 0
    for style, text in line:
        pieces = text.split("\t")
        for index, piece in enumerate(pieces):
            column += width(piece)
            if index < len(pieces) - 1:
                spaces = tab_cells - column % tab_cells
                pieces[index] += " " * spaces
                column += spaces
        expanded.append((style, "".join(pieces)))
    return expanded
