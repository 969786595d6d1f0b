"""Replaces text in a file's content. The model writes `\\n`, whatever line ends the file has.

Text that is not there exactly still matches where one place differs from it only in curly quotes
or trailing spaces, which a model often cannot reproduce.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice

from agentrepl.core.calls import ToolError
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.diffs import changes, with_line_ends
from agentrepl.tools.files.excerpts import around_matches, describe_miss

_MAX_COUNTED = 1000
_MAX_COMPARED_CHARS = 20_000  # of changed lines in all; matching within one is quadratic
_MAX_COMPARED_LINE_CHARS = 400
_STRAIGHT = str.maketrans("‘’“”", "''\"\"")
_BLANKS = " \t\r"


@frozen
class Replaced:
    """Holds a text after replacing. `note` tells the model how a match was not exact."""

    text: str
    count: int = 1
    note: str = ""


def replace(text: str, old: str, new: str, *, everywhere: bool) -> Replaced:
    """Replace `old` with `new`. Raises `ToolError`."""
    if old == new:
        raise ToolError("old_string and new_string are the same.", "nothing to change")
    if not old:
        if text:
            raise ToolError("old_string is empty, but the file is not.", "empty old_string")
        return Replaced(new)
    is_exact = _is_exact(text, old)
    pattern = _pattern(old, is_exact)
    starts = list(islice(_overlapping(pattern, text), _MAX_COUNTED))
    if not starts:
        return _replace_loosely(text, old, new)
    if len(starts) > 1 and not everywhere:
        count = f"{len(starts)}{'+' if len(starts) == _MAX_COUNTED else ''} matches"
        raise ToolError(
            f"old_string has {count} (line {_lines_at(text, starts)}). Add surrounding text to "
            f"pick one, or set replace_all.\n{around_matches(text, starts, old)}",
            count,
        )

    def replacement(match: re.Match[str]) -> str:
        if is_exact or "\n" not in new:
            return new
        return with_line_ends(new, match[0], _line_end_near(text, match.start()))

    return Replaced(*pattern.subn(replacement, text))


def occurs(text: str, old: str) -> bool:
    """Tell whether `old` is in the text, whatever line ends that has."""
    return bool(_pattern(old, _is_exact(text, old)).search(text))


def occurs_loosely(text: str, old: str) -> bool:
    """Tell whether `old` is in the text but for curly quotes and trailing spaces."""
    return bool(_loose_spans(text, old))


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


def _lines_at(text: str, starts: list[int]) -> str:
    return ", ".join(dict.fromkeys(str(text.count("\n", 0, at) + 1) for at in starts[:10]))


def _replace_loosely(text: str, old: str, new: str) -> Replaced:
    spans = _loose_spans(text, old)
    if not spans:
        raise ToolError(f"old_string was not found. {describe_miss(text, old, new)}", "no match")
    if len(spans) > 1:
        lines = _lines_at(text, [start for start, _ in spans])
        raise ToolError(
            f"old_string was not found, and several places (line {lines}) differ from it only in "
            "curly quotes or trailing spaces. Add surrounding text to pick one.",
            "no match",
        )
    start, end = spans[0]
    found, old, new = (each.replace("\r\n", "\n") for each in (text[start:end], old, new))
    differences = {
        "curly quotes": _without_trailing(found) != _without_trailing(old),
        "trailing spaces": found.translate(_STRAIGHT) != old.translate(_STRAIGHT),
    }
    kinds = " and ".join(kind for kind, differs in differences.items() if differs) or "line ends"
    new = with_line_ends(_respelled(found, old, new), text[start:end], _line_end_near(text, start))
    note = f"old_string differed from the file in {kinds}. What you did not change is as it was."
    return Replaced(text[:start] + new + text[end:], 1, note)


def _without_trailing(text: str) -> str:
    return "\n".join(line.rstrip(_BLANKS) for line in text.split("\n"))


def _loose_spans(text: str, old: str) -> list[tuple[int, int]]:
    """Find the first few places that are `old` but for curly quotes and trailing spaces."""
    plain, wanted = (_without_trailing(each.translate(_STRAIGHT)) for each in (text, old))
    if not wanted.strip():
        return []
    # Blanks at the very end are either trailing, or come before more text on that line.
    blanks = old[len(old.rstrip(_BLANKS)) :]
    pattern = re.compile(re.escape(wanted) + (rf"(?:{blanks}|(?=\n|\Z))" if blanks else ""))
    lines = text.split("\n")

    def in_text(at: int) -> int:
        column = at - plain.rfind("\n", 0, at) - 1
        return sum(len(line) + 1 for line in lines[: plain.count("\n", 0, at)]) + column

    spans = []
    for at in islice(_overlapping(pattern, plain), 10):
        end = in_text(at + len(wanted))
        if blanks:
            rest = text[end:].partition("\n")[0].removesuffix("\r")
            end += len(blanks) if rest.strip(_BLANKS) else len(rest)
        spans.append((in_text(at), end))
    return spans


def _respelled(found: str, old: str, new: str) -> str:
    """Return `new`, with what it keeps of `old` spelled as it was `found` in the file."""
    found_lines, old_lines, new_lines = (each.split("\n") for each in (found, old, new))
    lines: list[str] = []
    done, room = 0, _MAX_COMPARED_CHARS
    for a, b, c, d in changes(old_lines, new_lines):
        lines += found_lines[done:a]
        for at, line in enumerate(new_lines[c:d], a):
            room -= len(line)
            is_paired = at < b and room > 0
            lines.append(
                _respelled_line(found_lines[at], old_lines[at], line) if is_paired else line
            )
        done = b
    return "\n".join(lines + found_lines[done:])


def _respelled_line(found: str, old: str, new: str) -> str:
    old_body, new_body = old.rstrip(_BLANKS), new.rstrip(_BLANKS)
    if max(len(old), len(new)) > _MAX_COMPARED_LINE_CHARS:
        return new
    steps = SequenceMatcher(None, old_body, new_body, autojunk=False).get_opcodes()
    body = "".join(found[a:b] if tag == "equal" else new[c:d] for tag, a, b, c, d in steps)
    keeps_blanks = old[len(old_body) :] == new[len(new_body) :]
    return body + (found[len(old_body) :] if keeps_blanks else new[len(new_body) :])
