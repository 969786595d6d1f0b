"""Text that UTF-8 can carry. One lone surrogate in the history would fail every later request."""

import json
from typing import Any


def scrub(text: str) -> str:
    """Join surrogate pairs, and replace lone halves, such as a file name's undecodable bytes."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def scrub_json(value: object) -> Any:
    """A copy with every string scrubbed. Raises `ValueError` for NaN and the infinities."""
    return json.loads(scrub(json.dumps(value, ensure_ascii=False, allow_nan=False)))
