"""Names the type of a parsed JSON object, and checks outside JSON before it is used."""

import json
import math
from collections.abc import Mapping
from itertools import islice
from typing import Any

from agentrepl.core.regex import lazy_regex

Json = Mapping[str, Any]

# These limit one message from a provider, an editor, another agent or an MCP server. Parsed, a
# small value takes up to 25 times the room of its text, so bytes alone would allow a gigabyte.
MAX_MESSAGE_BYTES = 32 * 1024 * 1024
MAX_MESSAGE_VALUES = 1_000_000
TOO_MANY_BYTES = f"over {MAX_MESSAGE_BYTES >> 20} MB"

_VALUE = lazy_regex(rb'"(?:[^"\\\r\n]++|\\.)*+"?|[\[{]|[\w.+-]++')
_EVENT_ENDS = (b"\n\n", b"\r\r", b"\n\r\n")
_LARGEST_COUNT = 10**13


def limit_passed(message: bytes | bytearray) -> str:
    """Return the limit that a message's JSON passes, such as "over 32 MB", or "" if none.

    Nothing is parsed. A key counts as a value.
    """
    if len(message) > MAX_MESSAGE_BYTES:
        return TOO_MANY_BYTES
    # Each value but the first follows one of these marks, and counting them is much quicker.
    may_pass = len(message) > MAX_MESSAGE_VALUES and (
        sum(map(message.count, b",:[{")) >= MAX_MESSAGE_VALUES
    )
    if may_pass and any(islice(_VALUE.finditer(message), MAX_MESSAGE_VALUES, None)):
        return f"over {MAX_MESSAGE_VALUES:,} JSON values"
    return ""


def ends_an_event(before: bytes | bytearray, chunk: bytes) -> bool:
    """Tell whether a chunk of server-sent events has the blank line that ends one."""
    return any(end in bytes(before[1 - len(end) :]) + chunk for end in _EVENT_ENDS)


def at(value: Any, *path: str) -> Any:
    """Return what lies under these keys, or None if one is missing or leads through no object."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def as_count(value: object) -> int:
    """Return a server's count of something, such as tokens, or 0 if it cannot be one."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return 0
    return int(value) if 0 < value < _LARGEST_COUNT else 0


def parse_finite(source: str | bytes) -> Any:
    """Parse JSON as `json.loads` does, but with null for NaN and for an infinity."""
    return json.loads(source, parse_float=finite_or_none, parse_constant=finite_or_none)


def finite_or_none(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


def is_newer(record: object, known: int) -> bool:
    """Tell whether a stored record is of a format after the one that this code knows.

    What a later agentrepl has stored must never be misread or overwritten.
    """
    version = record.get("version") if isinstance(record, dict) else None
    return isinstance(version, int) and version > known


def nests_deeper(value: object, levels: int) -> bool:
    """Tell whether parsed JSON nests over `levels` deep.

    What is very deep overflows the stack of whatever next walks it.
    """
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(levels):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for values in inner for each in values if isinstance(each, dict | list)]
        if not level:
            return False
    return True
