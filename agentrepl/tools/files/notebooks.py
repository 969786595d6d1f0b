"""Shows a Jupyter notebook as its cells, with their outputs and images, and edits those cells."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from agentrepl.core.calls import Facts, Media, Result, Status, ToolError
from agentrepl.core.escapes import without_colours
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.diffs import split_lines
from agentrepl.core.json_data import Json
from agentrepl.core.runtime.cancellation import Checkpoint
from agentrepl.core.text import valid_text
from agentrepl.tools.files import replacement
from agentrepl.tools.files.excerpts import describe_miss
from agentrepl.tools.files.images import prepare_image
from agentrepl.tools.files.replacement import Replaced

MAX_CHARS = 60_000
MAX_SOURCE_CHARS = 20_000
MAX_OUTPUT_CHARS = 4000
MAX_IMAGES = 10
_HOW_TO_EDIT = (
    "[Edit a cell by its text as shown here. To add or remove cells, or see what is clipped, read "
    "with raw: true, which gives the JSON.]"
)

_DECODER = json.JSONDecoder()
_GAP = re.compile(r"[ \t\r\n,:]*")
_ESCAPED_NON_ASCII = re.compile(r"(?<!\\)\\u(?!00[0-7])[0-9a-fA-F]{4}")
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_notebook(name: str) -> bool:
    return name.lower().endswith(".ipynb")


def read_notebook(data: bytes, first: int, limit: int, checkpoint: Checkpoint) -> Result | None:
    """Show some cells, or return None if the data is not a notebook. Raises `ToolError`."""
    parts: list[str] = []
    images: list[Media] = []
    try:
        cells = json.loads(data)["cells"]
        for number, cell in enumerate(cells[first - 1 : first - 1 + limit], first):
            if sum(map(len, parts)) >= MAX_CHARS or len(images) >= MAX_IMAGES:
                break
            parts.append(valid_text(_cell(number, cell, images, checkpoint)))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    if not parts and first > 1:
        raise ToolError(f"offset {first} is past the last cell, {len(cells)}.", "past the end")
    output, last = "\n\n".join(parts) or "(no cells)", first + len(parts) - 1
    notes = [_HOW_TO_EDIT]
    if last < len(cells):
        notes.append(f"[Cells {first}-{last} of {len(cells)}. Go on with offset {last + 1}.]")
    facts = Facts(
        media_type="application/x-ipynb+json",
        count=len(parts),
        size_bytes=len(data),
        first_line=first,  # these three count cells
        last_line=last,
        total_lines=len(cells),
    )
    text = "\n".join([output, *notes])
    return Result(Status.SUCCEEDED, text, facts, output=output, media=tuple(images))


def _cell(number: int, cell: Json, images: list[Media], checkpoint: Checkpoint) -> str:
    source = _clipped(_joined(cell.get("source", "")), MAX_SOURCE_CHARS)
    printed = []
    for output in cell.get("outputs") or ():
        checkpoint()
        printed.append(without_colours(_output(output, images)).rstrip("\n"))
    outputs = "\n[Output]\n" + _clipped("\n".join(printed), MAX_OUTPUT_CHARS) if printed else ""
    return f"[Cell {number}: {cell['cell_type']:.20}]\n{source}{outputs}"


def _output(output: Json, images: list[Media]) -> str:
    if output.get("output_type") == "error":
        return "\n".join(output.get("traceback") or [f"{output['ename']}: {output['evalue']}"])
    forms = output.get("data") or {}
    if encoded := forms.get("image/png") or forms.get("image/jpeg"):
        if len(images) >= MAX_IMAGES:
            return f"[An image is left out: one call gives {MAX_IMAGES} at most.]"
        try:
            images.append(prepare_image(base64.b64decode(_joined(encoded)))[0])
        except (ToolError, ValueError):
            return "[An image that cannot be read.]"
        return f"[Image {len(images)}]"
    text = output.get("text") or forms.get("text/markdown") or forms.get("text/plain")
    return _joined(text) if text else f"[{', '.join(forms) or 'nothing'}]"


def _joined(text: Any) -> str:
    return text if isinstance(text, str) else "".join(text)


def _clipped(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return (
        f"{text[: most // 2]}\n[… {len(text) - most:,} characters clipped …]\n{text[-most // 2 :]}"
    )


@frozen
class _Value:
    """Holds a JSON value, and where it is written."""

    value: Any
    start: int
    end: int


@frozen
class _Source:
    cell: int  # counted from 1, as `read` shows it
    text: str
    written: _Value


def replace(text: str, old: str, new: str, *, everywhere: bool, is_raw: bool) -> Replaced:
    """Replace `old` in a notebook's cells. Raises `ToolError`.

    With `is_raw` the model has last seen the JSON, so that is tried first. An edit of the JSON
    must leave it valid. A file that is no notebook is edited as any other text.
    """
    if not old or old == new or (sources := _sources(text)) is None:
        return replacement.replace(text, old, new, everywhere=everywhere)
    matching = [source for source in sources if replacement.occurs(source.text, old)]
    may_be_json = is_raw or (not matching and bool(re.search(r'["\\]', old)))
    if may_be_json and replacement.occurs(text, old):
        edited = replacement.replace(text, old, new, everywhere=everywhere)
        if _sources(edited.text) is not None:
            return edited
        if not matching:
            raise ToolError(
                "That would break the notebook's JSON. Give a cell's text as read shows it.",
                "would break the notebook",
            )
    if not matching:
        matching = [source for source in sources if replacement.occurs_loosely(source.text, old)]
        everywhere = False
    if not matching:
        raise ToolError(
            f"old_string is not in the source of any one cell. {_describe_miss(sources, old, new)}",
            "no match",
        )
    if len(matching) > 1 and not everywhere:
        cells = ", ".join(str(source.cell) for source in matching[:10])
        raise ToolError(
            f"old_string is in {len(matching)} cells ({cells}). Add surrounding text to pick one, "
            "or set replace_all.",
            f"matches in {len(matching)} cells",
        )
    return _replace_in_cells(text, matching, old, new, everywhere)


def _describe_miss(sources: list[_Source], old: str, new: str) -> str:
    words = set(re.findall(r"\w+", old))
    nearest = max(
        sources, key=lambda cell: len(words & set(re.findall(r"\w+", cell.text))), default=None
    )
    if nearest is None:
        return "The notebook has no cells."
    return f"Cell {nearest.cell} is the closest. {describe_miss(nearest.text, old, new)}"


def _replace_in_cells(
    text: str, sources: list[_Source], old: str, new: str, everywhere: bool
) -> Replaced:
    is_ascii = text.isascii() and bool(_ESCAPED_NON_ASCII.search(text))
    pieces, done, total, note = [], 0, 0, ""
    for source in sources:
        try:
            edited = replacement.replace(source.text, old, new, everywhere=everywhere)
        except ToolError as error:
            raise ToolError(f"In cell {source.cell}, {error}", error.result.error) from error
        pieces += [
            text[done : source.written.start],
            _spell(edited.text, source.written, text, is_ascii),
        ]
        done, total, note = source.written.end, total + edited.count, edited.note
    return Replaced("".join([*pieces, text[done:]]), total, note)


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
