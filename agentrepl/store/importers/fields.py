"""These functions read a record whose every field may be missing or of another type."""

from datetime import UTC, datetime
from typing import Any

from agentrepl.core.json_data import Json, at
from agentrepl.store.importers.json_records import Unreadable, line_record

_LARGEST = 10**15
_LAST_SECOND = 32_000_000_000  # in the year 2984; a larger number counts milliseconds


def text(value: Any, *path: str) -> str:
    for key in path:  # as `at` does, which would double the cost of the commonest look-up
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def number(value: Any, *path: str) -> int | None:
    found = at(value, *path)
    is_digits = isinstance(found, str) and len(found) < 16 and found.removeprefix("-").isdecimal()
    if is_digits or (isinstance(found, float) and found.is_integer()):
        found = int(found)
    return found if type(found) is int and abs(found) < _LARGEST else None


def count(value: Any, *path: str) -> int:
    if (found := at(value, *path)) is None:
        return 0
    return found if type(found) is int and 0 <= found < _LARGEST else max(0, number(found) or 0)


def mapping(value: Any, *path: str) -> Json:
    return found if isinstance(found := at(value, *path), dict) else {}


def items(value: Any, *path: str) -> list[Any]:
    return found if isinstance(found := at(value, *path), list) else []


def decoded(text: str) -> Any:
    """Parse JSON that a record holds as text. Return None if it is invalid or past a limit."""
    try:
        return line_record(text).value if text.lstrip().startswith(("{", "[")) else None
    except Unreadable:
        return None


def parts(content: Any) -> list[Json]:
    """Return a message's content as a list of parts, be it a string, one part or several."""
    listed = content if isinstance(content, list) else [content]
    return [
        {"type": "text", "text": part} if isinstance(part, str) else part
        for part in listed
        if isinstance(part, (str, dict))
    ]


def prose(content: Any) -> str:
    """Return the words of a message's content, with a mark for each image or document."""
    if isinstance(content, str):
        return content
    return "\n".join(filter(None, map(_words, parts(content))))


def _words(part: Json) -> str:
    kind = text(part, "type")
    if "image" in kind or text(part, "inlineData", "mimeType").startswith("image/"):
        return "[image]"
    if kind == "document" or "inlineData" in part:
        return "[document]"
    return text(part, "text") or text(part, "tool_name")


def seconds(value: Any) -> float | None:
    """Return a time as Unix seconds, from ISO 8601 or from Unix seconds or milliseconds."""
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return None
        value = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    elif type(value) in (int, float) and _LAST_SECOND < value < _LARGEST:
        value /= 1000
    return float(value) if type(value) in (int, float) and 0 < value < _LAST_SECOND else None


def first_line(words: str, length: int = 200) -> str:
    line = words.lstrip()[: length + 1].partition("\n")[0].rstrip()
    return line if len(line) <= length else line[: length - 1] + "…"
