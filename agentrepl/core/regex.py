"""Provides a `re.compile` that waits for the first use, for patterns at the top of a module.

Python compiles a long pattern in milliseconds, and most conversations use few of ours.
"""

import re
from typing import TYPE_CHECKING, Any

__all__ = ["lazy_regex"]


class _LazyRegex:
    """Has the methods of a compiled pattern. It cannot be given to the functions of `re`."""

    def __init__(self, pattern: str | bytes, flags: int = 0) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(re.compile(self.pattern, self._flags), name)
        return found


if TYPE_CHECKING:
    from re import compile as lazy_regex
else:
    lazy_regex = _LazyRegex
