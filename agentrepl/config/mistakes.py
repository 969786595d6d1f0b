"""What is wrong with a setting, and what was probably meant."""

import json
import re
from collections.abc import Collection

from agentrepl.faults import UsageError

KeyPath = tuple[str, ...]


class Mistake(UsageError):
    """Whoever knows the file that set `key` adds its name: see `Document.place`."""

    def __init__(self, key: KeyPath, problem: str, item: str = "") -> None:
        super().__init__(f"{dotted(key)}: {problem}")
        self.key = key
        self.item = item  # the one at fault, where the key holds a list


def dotted(key: KeyPath) -> str:
    return ".".join(part if re.fullmatch(r"[\w-]+", part) else quoted(part) for part in key)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def nearest(word: str, valid: Collection[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word.lower(), valid, 1, cutoff)), None)


def advice(word: str, valid: Collection[str]) -> str:
    """The nearest valid word, or all of them if none is near."""
    close = nearest(word, valid)
    return f"Did you mean {close}?" if close else f"There are: {', '.join(valid)}."


def check_choice(key: KeyPath, value: str, valid: Collection[str]) -> None:
    if value not in valid:
        raise Mistake(key, f"{quoted(value)} is not one of the choices. {advice(value, valid)}")
