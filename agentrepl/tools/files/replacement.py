"""Replaces text in a file's content. The model writes `\\n`, whatever line ends the file has."""

import re
from collections.abc import Iterator
from itertools import islice

from agentrepl.core.calls import ToolError
from agentrepl.core.fs.diffs import with_line_ends

_MAX_COUNTED = 1000


def replace(text: str, old: str, new: str, *, everywhere: bool) -> tuple[str, int]:
    """Return the new text, and how many places were replaced. Raises `ToolError`."""
    if old == new:
        raise ToolError("old_string and new_string are the same.", "nothing to change")
    if not old:
        if text:
            raise ToolError("old_string is empty, but the file is not.", "empty old_string")
        return new, 1
    is_exact = _is_exact(text, old)
    pattern = _pattern(old, is_exact)
    starts = list(islice(_overlapping(pattern, text), _MAX_COUNTED))
    if not starts:
        raise ToolError(f"old_string was not found. {no_match_hint(text, old)}", "no match")
    if len(starts) > 1 and not everywhere:
        count = f"{len(starts)}{'+' if len(starts) == _MAX_COUNTED else ''} matches"
        lines = ", ".join(dict.fromkeys(str(_line_at(text, start)) for start in starts[:10]))
        raise ToolError(
            f"old_string has {count} (line {lines}). Add surrounding text to pick one, or set "
            "replace_all.",
            count,
        )

    def replacement(match: re.Match[str]) -> str:
        if is_exact or "\n" not in new:
            return new
        return with_line_ends(new, match[0], _line_end_near(text, match.start()))

    return pattern.subn(replacement, text)


def occurs(text: str, old: str) -> bool:
    return bool(_pattern(old, _is_exact(text, old)).search(text))


def _is_exact(text: str, old: str) -> bool:
    return "\r" in old or "\r" not in text


def _pattern(old: str, is_exact: bool) -> re.Pattern[str]:
    line_end = "\n" if is_exact else r"(?:\r\n|(?<!\r)\n)"
    return re.compile(line_end.join(map(re.escape, old.split("\n"))))


def _line_end_near(text: str, at: int) -> str:
    newline = text.find("\n", at)
    newline = newline if newline >= 0 else text.rfind("\n")
    return "\r\n" if newline > 0 and text[newline - 1] == "\r" else "\n"


def _overlapping(pattern: re.Pattern[str], text: str) -> Iterator[int]:
    at = 0
    while match := pattern.search(text, at):
        yield match.start()
        at = match.start() + 1


def _line_at(text: str, at: int) -> int:
    return text.count("\n", 0, at) + 1


def no_match_hint(text: str, old: str, *, lines: bool = True) -> str:
    """Say why `old` may not have been found, with a line number if `lines` mean something."""
    if re.match(r" *\d+\t", old):
        return "Leave out the line numbers that read puts before each line."
    squeezed, wanted = re.sub(r"[^\S\n]+", "", text), re.sub(r"[^\S\n]+", "", old).strip()
    if wanted and (at := squeezed.find(wanted)) >= 0:
        where = f"Line {_line_at(squeezed, at)} starts" if lines else "There is"
        return f"{where} text that differs only in tabs or spaces."
    return "It must match exactly. Read that part of the file again and copy from it."
