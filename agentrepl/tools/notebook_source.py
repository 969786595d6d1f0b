"""Replacing text in a notebook's cells, with every other byte of its JSON left as it is."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agentrepl.records import frozen
from agentrepl.tools import replacing
from agentrepl.tools.diffing import split_lines
from agentrepl.tools.protocol import ToolError

_DECODER = json.JSONDecoder()
_GAP = re.compile(r"[ \t\r\n,:]*")
_ESCAPED_NON_ASCII = re.compile(r"(?<!\\)\\u(?!00[0-7])[0-9a-fA-F]{4}")
_SURROGATE = re.compile("[\ud800-\udfff]")


@frozen
class _Value:
    """A JSON value, and where it is written."""

    value: Any
    start: int
    end: int


@frozen
class _Source:
    cell: int  # counted from 1, as `read` shows it
    text: str
    written: _Value


def replace(text: str, old: str, new: str, *, everywhere: bool, is_raw: bool) -> tuple[str, int]:
    """Return the notebook with `old` replaced in its cells, and the number of replacements.

    With `is_raw` the model has last seen the JSON, so that is tried first. An edit of the JSON
    must leave it valid. A file that is no notebook is edited as any other text.
    """
    if not old or old == new or (sources := _sources(text)) is None:
        return replacing.replace(text, old, new, everywhere=everywhere)
    matching = [source for source in sources if replacing.occurs(source.text, old)]
    may_be_json = is_raw or (not matching and bool(re.search(r'["\\]', old)))
    if may_be_json and replacing.occurs(text, old):
        edited, count = replacing.replace(text, old, new, everywhere=everywhere)
        if _sources(edited) is not None:
            return edited, count
        if not matching:
            raise ToolError(
                "That would break the notebook's JSON. Give a cell's text as read shows it.",
                "would break the notebook",
            )
    if not matching:
        hint = replacing.hint("\n".join(source.text for source in sources), old, lines=False)
        raise ToolError(f"old_string is not in the source of any one cell. {hint}", "no match")
    if len(matching) > 1 and not everywhere:
        cells = ", ".join(str(source.cell) for source in matching[:10])
        raise ToolError(
            f"old_string is in {len(matching)} cells ({cells}). Add surrounding text to pick one, "
            "or set replace_all.",
            f"matches in {len(matching)} cells",
        )
    return _replace_in_cells(text, matching, old, new, everywhere)


def _replace_in_cells(
    text: str, sources: list[_Source], old: str, new: str, everywhere: bool
) -> tuple[str, int]:
    is_ascii = text.isascii() and bool(_ESCAPED_NON_ASCII.search(text))
    pieces, done, total = [], 0, 0
    for source in sources:
        try:
            edited, count = replacing.replace(source.text, old, new, everywhere=everywhere)
        except ToolError as error:
            raise ToolError(f"In cell {source.cell}, {error}", error.result.error) from error
        pieces += [
            text[done : source.written.start],
            _spell(edited, source.written, text, is_ascii),
        ]
        done, total = source.written.end, total + count
    return "".join([*pieces, text[done:]]), total


def _spell(source: str, was: _Value, text: str, is_ascii: bool) -> str:
    """Write a cell's source in the form that it had. Lines that stay keep their escapes."""

    def quoted(string: str) -> str:
        return json.dumps(string, ensure_ascii=is_ascii or bool(_SURROGATE.search(string)))

    if isinstance(was.value, str):
        return quoted(source)
    if not source:
        return "[]"
    items = list(_items(text, was.start))
    known = {item.value: text[item.start : item.end] for item in items}
    opening, closing = text[was.start : items[0].start], text[items[-1].end : was.end]
    comma = text[items[0].end : items[1].start] if items[1:] else "," + (opening[1:] or " ")
    lines = (known.get(line) or quoted(line) for line in split_lines(source))
    return opening + comma.join(lines) + closing


def _sources(text: str) -> list[_Source] | None:
    """Find each cell's source, or return None if the text is not a notebook."""
    try:
        listed = json.loads(text)["cells"]
        if not (isinstance(listed, list) and all(isinstance(cell, dict) for cell in listed)):
            return None
        cells = _items(text, _members(text, text.index("{"))["cells"].start)
        found = (_members(text, cell.start).get("source") for cell in cells)
        return [
            _Source(number, "".join(written.value), written)
            for number, written in enumerate(found, 1)
            if written
        ]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


def _members(text: str, start: int) -> dict[str, _Value]:
    items = _items(text, start)
    return {key.value: value for key, value in zip(items, items, strict=True)}


def _items(text: str, start: int) -> Iterator[_Value]:
    """Go through the valid array, or the keys and values of the object, that opens at `start`."""
    end = start + 1
    while (gap := _GAP.match(text, end)) and text[gap.end()] not in "]}":
        value, end = _DECODER.raw_decode(text, gap.end())
        yield _Value(value, gap.end(), end)
