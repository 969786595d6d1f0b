"""Compares texts line by line in bounded time, and carries line ends over to a new text.

Past the bound a diff is still right, but longer than it need be.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import SequenceMatcher

from attrs import evolve

from agentrepl.core.calls import FileChange, Hunk
from agentrepl.core.fs import encodings
from agentrepl.core.text import valid_text

MAX_DIFFED_BYTES = 2 * 1024 * 1024
_MAX_DIFFED_LINES = 50_000
_CONTEXT_LINES = 3
# difflib is cubic at worst. These count pairs of lines.
_MAX_GAP_PAIRS = 40_000
_MAX_PAIRS = 400_000

Lines = Sequence[str]
Change = tuple[int, int, int, int]  # old[a:b] became new[c:d]
Stretch = tuple[Lines, Lines, Lines]  # lines that are kept, then removed, then added


def split_lines(text: str) -> list[str]:
    """Split text into lines with their ends. Unlike `str.splitlines`, only `\\n` ends one."""
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


def changes(old: Lines, new: Lines) -> list[Change]:
    """Find the runs of lines that differ.

    Lines that occur once on each side anchor the diff, and difflib fills the gaps.
    """
    found: list[Change] = []
    budget = _MAX_PAIRS
    for gap in _gaps(old, new, _trimmed(old, new, (0, len(old), 0, len(new)))):
        a, b, c, d = _trimmed(old, new, gap)
        pairs = (b - a) * (d - c)
        if 1 < pairs <= min(_MAX_GAP_PAIRS, budget):
            budget -= pairs
            codes = SequenceMatcher(None, old[a:b], new[c:d], autojunk=False).get_opcodes()
            found += [(a + i, a + j, c + k, c + m) for tag, i, j, k, m in codes if tag != "equal"]
        elif b - a == d - c:
            found += _side_by_side(old, new, (a, b, c, d))
        else:
            found.append((a, b, c, d))
    return found


def hunks(before: str, after: str) -> tuple[Hunk, ...]:
    """Return the unified diff of two texts."""
    return tuple(
        Hunk(old + 1, new + 1, _hunk_lines(parts)) for old, new, parts in stretches(before, after)
    )


def with_diff(change: FileChange, before: bytes, after: bytes) -> FileChange:
    """Give a change its hunks, or mark it as binary. Text over 2 MB or 50,000 lines gets none."""
    sides = before, after
    if any(len(d) > MAX_DIFFED_BYTES or d.count(b"\n") > _MAX_DIFFED_LINES for d in sides):
        starts = (data[: encodings.SNIFF_BYTES] for data in sides)
        return evolve(change, is_binary=not all(map(encodings.detect, starts)))
    old, new = map(_text, sides)
    if old is None or new is None:
        return evolve(change, is_binary=True)
    return evolve(change, hunks=hunks(old, new))


def diffed_bytes(pieces: Iterable[bytes]) -> bytes:
    """Join a file's pieces for `with_diff`, or enough of them to show that they are too many."""
    data = b""
    for piece in pieces:
        data += piece
        if len(data) > MAX_DIFFED_BYTES:
            break
    return data


def _text(data: bytes) -> str | None:
    encoding = encodings.detect(data)
    try:
        return encoding.decode(data) if encoding else None
    except UnicodeDecodeError:
        return None


def stretches(before: str, after: str) -> Iterator[tuple[int, int, list[Stretch]]]:
    """Yield each hunk as the number of lines before it on either side, and its unmarked lines."""
    old, new = split_lines(before), split_lines(after)
    for group in _groups(old, new):
        start = at = max(0, group[0][0] - _CONTEXT_LINES)
        parts: list[Stretch] = []
        for a, b, c, d in group:
            parts.append((old[at:a], old[a:b], new[c:d]))
            at = b
        parts.append((old[at : at + _CONTEXT_LINES], (), ()))
        yield start, start + group[0][2] - group[0][0], parts


def with_hunks(before: str, after: str, chosen: Collection[int]) -> str:
    """Return `before` with some of `hunks(before, after)` applied, chosen by index."""
    old, new = split_lines(before), split_lines(after)
    lines: list[str] = []
    at = 0
    for index, group in enumerate(_groups(old, new)):
        for a, b, c, d in group if index in chosen else ():
            lines += old[at:a] + new[c:d]
            at = b
    return "".join(lines + old[at:])


def keep_line_ends(text: str, new: str) -> str:
    """Return `new` with the line ends that it should have as the whole of a file holding `text`."""
    usual = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
    return with_line_ends(new, text, usual)


def with_line_ends(new: str, old: str, usual: str) -> str:
    """Give the lines of `new` the ends that they had in `old`, and added lines the `usual` one.

    A text that spells out a `\\r\\n` means it, and is left alone.
    """
    if "\r\n" in new:
        return new
    if old.count("\r\n") == (old.count("\n") if usual == "\r\n" else 0):
        return new.replace("\n", usual)
    old_lines, new_lines = split_lines(old), split_lines(new)
    result: list[str] = []
    at = 0
    for a, b, c, d in changes([line.replace("\r\n", "\n") for line in old_lines], new_lines):
        result += old_lines[at:a]
        for place, line in enumerate(new_lines[c:d], a):
            was = old_lines[place] if place < b else ""
            end = "\r\n" if was.endswith("\r\n") else "\n" if was.endswith("\n") else usual
            result.append(line.replace("\n", end))
        at = b
    return "".join(result + old_lines[at:])


def _groups(old: Lines, new: Lines) -> list[list[Change]]:
    groups: list[list[Change]] = []
    for change in changes(old, new):
        if groups and change[0] - groups[-1][-1][1] <= 2 * _CONTEXT_LINES:
            groups[-1].append(change)
        else:
            groups.append([change])
    return groups


def _trimmed(old: Lines, new: Lines, change: Change) -> Change:
    a, b, c, d = change
    while a < b and c < d and old[a] == new[c]:
        a, c = a + 1, c + 1
    while a < b and c < d and old[b - 1] == new[d - 1]:
        b, d = b - 1, d - 1
    return a, b, c, d


def _gaps(old: Lines, new: Lines, within: Change) -> Iterator[Change]:
    a, b, c, d = within
    if (b - a) * (d - c) > _MAX_GAP_PAIRS:
        in_old, in_new = Counter(old[a:b]), Counter(new[c:d])
        places = {new[j]: j for j in range(c, d) if in_new[new[j]] == in_old[new[j]] == 1}
        for i, j in _longest_rising([(i, places[old[i]]) for i in range(a, b) if old[i] in places]):
            if (i, j) != (a, c):
                yield a, i, c, j
            a, c = i + 1, j + 1
    yield a, b, c, d


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    ends: list[int] = []
    lengths = []
    for _, j in pairs:
        length = bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    chosen: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - 1 - len(chosen):
            chosen.append(pair)
    return chosen[::-1]


def _side_by_side(old: Lines, new: Lines, within: Change) -> Iterator[Change]:
    start, end, shift = within[0], within[1], within[2] - within[0]
    for at in range(start, end + 1):
        if at == end or old[at] == new[at + shift]:
            if start < at:
                yield start, at, start + shift, at + shift
            start = at + 1


def _hunk_lines(parts: list[Stretch]) -> tuple[str, ...]:
    lines: list[str] = []
    for kept, removed, added in parts:
        ends_differ = bool(removed and added) and _ends(removed) != _ends(added)
        lines += _marked(" ", kept)
        lines += _marked("-", removed, keep_return=ends_differ)
        lines += _marked("+", added, keep_return=ends_differ)
    return tuple(lines)


def _ends(lines: Lines) -> list[bool]:
    """Say which lines end in CRLF, or just which kind there is when all are alike."""
    ends = [line.endswith("\r\n") for line in lines if line.endswith("\n")]
    return ends if len(set(ends)) > 1 else [True] * any(ends)


def _marked(mark: str, lines: Lines, *, keep_return: bool = False) -> Iterator[str]:
    for line in map(valid_text, lines):
        if line.endswith("\n"):
            yield mark + (line[:-1] if keep_return else line[:-1].removesuffix("\r"))
        else:
            yield mark + line
            yield "\\ No newline at end of file"
