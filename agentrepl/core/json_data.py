"""Names the type of a parsed JSON object, and checks one before it is used."""

from collections.abc import Mapping
from typing import Any

Json = Mapping[str, Any]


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
