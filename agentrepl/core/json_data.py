"""What a later agentrepl has stored is never misread, and never overwritten."""

from collections.abc import Mapping
from typing import Any

Json = Mapping[str, Any]


def is_newer(record: object, known: int) -> bool:
    """Whether parsed JSON is of a format after the one that this code knows."""
    version = record.get("version") if isinstance(record, dict) else None
    return isinstance(version, int) and version > known


def nests_deeper(value: object, levels: int) -> bool:
    """Of parsed JSON. What is very deep overflows the stack of whatever next walks it."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(levels):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for values in inner for each in values if isinstance(each, dict | list)]
        if not level:
            return False
    return True
