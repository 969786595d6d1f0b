"""Makes outside text safe to send, to store and to print.

One lone surrogate in the history would fail every later request, and a control character could act
on the terminal.
"""

import json
import re
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")

CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
UNSAFE = re.compile(f"[{CONTROLS}]")
_LINE_START = re.compile(r"(?<![^\n\t])[^\x00-\u02ff]+")


def scrub(text: str) -> str:
    """Join surrogate pairs, and replace lone halves, such as a file name's undecodable bytes."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def scrub_json(value: object) -> Any:
    """Return a copy with every string scrubbed. Raises `ValueError` for NaN and the infinities."""
    return json.loads(scrub(json.dumps(value, ensure_ascii=False, allow_nan=False)))


def valid_text(text: str) -> str:
    """Put a placeholder for each byte that was not UTF-8, which JSON cannot carry."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def clip(text: str, most_characters: int) -> str:
    """Leave out the middle of a long text, since output tends to close with its verdict."""
    if len(text) <= most_characters + 50:
        return text
    half = most_characters // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def clean(text: str) -> str:
    """Spell out every control but newline and tab, as `^[` or `<U+202E>`."""
    if text.isascii() and text.isprintable():
        return text
    return spell_baseless(UNSAFE.sub(spell_match, text.replace("\r\n", "\n")))


def _spell(character: str) -> str:
    code = ord(character)
    return f"^{chr(code ^ 0x40)}" if code < 0x80 else f"<U+{code:04X}>"


def spell_match(match: re.Match[str]) -> str:
    """Return the ASCII that stands in for a matched character."""
    return _spell(match[0])


def spell_baseless(text: str) -> str:
    """Spell out zero-width characters that have nothing before them to attach to."""

    def spell_start(match: re.Match[str]) -> str:
        from wcwidth import wcswidth  # slow to import, and every command imports this module

        run = match[0]
        count = next((index for index, each in enumerate(run) if wcswidth(each)), len(run))
        return "".join(map(_spell, run[:count])) + run[count:]

    return text if text.isascii() else _LINE_START.sub(spell_start, text)


def fence_for(text: str) -> str:
    """Return a markdown fence that is longer than any in the text, so the text cannot close it."""
    return "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
