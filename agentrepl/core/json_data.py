"""Names the type of a parsed JSON object, and checks one before it is used."""

import json
import math
from collections.abc import Mapping
from typing import Any

Json = Mapping[str, Any]

_LARGEST_COUNT = 10**13


def as_count(value: object) -> int:
    """Return a server's count of something, such as tokens, or 0 if it cannot be one."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return 0
    return int(value) if 0 < value < _LARGEST_COUNT else 0


def parse_finite(source: str | bytes) -> Any:
    """Parse JSON as `json.loads` does, but with null for NaN and for an infinity."""

    def finite(text: str) -> float | None:
        return number if math.isfinite(number := float(text)) else None

    return json.loads(source, parse_float=finite, parse_constant=finite)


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
