"""Which removed line became which added one, and the words that changed between them."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate

from agentrepl.records import frozen

Spans = Sequence[tuple[int, int]]

_LONGEST_LINE = 1000
_LEAST_LIKENESS = 0.4
# How far down the added lines a removed one looks for its like.
_REACH = 8
_TOKEN = re.compile(r"\w+|.", re.DOTALL)


@frozen
class Edit:
    """The changed spans of one line."""

    spans: Spans
    is_whitespace: bool


def pair_edits(
    removed: Sequence[str], added: Sequence[str]
) -> tuple[dict[int, Edit], dict[int, Edit]]:
    """Edits by index, for the lines of each side that have a like on the other, in order."""
    old: dict[int, Edit] = {}
    new: dict[int, Edit] = {}
    free = 0
    for index, line in enumerate(removed):
        candidates = range(free, min(len(added), max(free, index) + _REACH))
        # Where as many lines came as went, each most likely took the place of its own.
        own = [index] if len(removed) == len(added) and index >= free else []
        for other in (*own, *candidates):
            if edits := _compare(line, added[other]):
                old[index], new[other] = edits
                free = other + 1
                break
    return old, new


@lru_cache(maxsize=256)
def _compare(old: str, new: str) -> tuple[Edit, Edit] | None:
    if max(len(old), len(new)) > _LONGEST_LINE:
        return None
    is_whitespace = "".join(old.split()) == "".join(new.split())
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    enough = _LEAST_LIKENESS * (_ink(before) + _ink(after)) / 2
    # This bound is cheap, and most pairs fail it.
    shared = set(after)
    if not is_whitespace and _ink([token for token in before if token in shared]) < enough:
        return None
    matches = _matches(before, after)
    kept = sum(_ink(before[start : start + size]) for start, _, size in matches)
    if not is_whitespace and kept < enough:
        return None
    return (
        _edit(before, [(start, size) for start, _, size in matches], is_whitespace),
        _edit(after, [(start, size) for _, start, size in matches], is_whitespace),
    )


def _ink(tokens: Sequence[str]) -> int:
    return len("".join("".join(tokens).split()))


def _matches(before: list[str], after: list[str]) -> list[tuple[int, int, int]]:
    """Runs of equal tokens. The ends are taken off first, because matching is quadratic."""
    most = min(len(before), len(after))
    head = next((index for index in range(most) if before[index] != after[index]), most)
    most -= head
    tail = next((index for index in range(most) if before[~index] != after[~index]), most)
    old_stop, new_stop = len(before) - tail, len(after) - tail
    matcher = SequenceMatcher(None, before[head:old_stop], after[head:new_stop])
    middle = [(head + a, head + b, size) for a, b, size in matcher.get_matching_blocks() if size]
    return [(0, 0, head), *middle, (old_stop, new_stop, tail)]


def _edit(tokens: list[str], kept: list[tuple[int, int]], is_whitespace: bool) -> Edit:
    offsets = list(accumulate(map(len, tokens), initial=0))
    spans: list[tuple[int, int]] = []
    done = 0
    for start, size in kept:
        if start > done:
            first = offsets[done]
            # One mark reads better than two with a space between them.
            if spans and not is_whitespace and "".join(tokens)[spans[-1][1] : first].isspace():
                first = spans.pop()[0]
            spans.append((first, offsets[start]))
        done = start + size
    return Edit(spans, is_whitespace)
