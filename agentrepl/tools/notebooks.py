"""A Jupyter notebook as its cells, with their outputs and images."""

import base64
import json
from typing import Any

from agentrepl.calls import Facts, Json, Media, Result, Status
from agentrepl.cancelling import Checkpoint
from agentrepl.tools.escapes import without_colours
from agentrepl.tools.images import prepare_image
from agentrepl.tools.paths import valid_text
from agentrepl.tools.protocol import ToolError

MAX_CHARS = 60_000
MAX_SOURCE_CHARS = 20_000
MAX_OUTPUT_CHARS = 4000
MAX_IMAGES = 10
_HOW_TO_EDIT = (
    "[Edit a cell by its text as shown here. To add or remove cells, or see what is clipped, read "
    "with raw: true, which gives the JSON.]"
)


def is_notebook(name: str) -> bool:
    return name.lower().endswith(".ipynb")


def read_notebook(data: bytes, first: int, limit: int, checkpoint: Checkpoint) -> Result | None:
    """None if it is not one that can be shown as cells. Raises `ToolError`."""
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
    facts = Facts(media_type="application/x-ipynb+json", count=len(parts), size_bytes=len(data))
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
