"""Text that UTF-8 can carry. One lone surrogate in the history would fail every later request."""

import json
import re
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")


def scrub(text: str) -> str:
    """Join surrogate pairs, and replace lone halves, such as a file name's undecodable bytes."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def scrub_json(value: object) -> Any:
    """A copy with every string scrubbed. Raises `ValueError` for NaN and the infinities."""
    return json.loads(scrub(json.dumps(value, ensure_ascii=False, allow_nan=False)))


def valid_text(text: str) -> str:
    """With a placeholder for each byte that was not UTF-8, which JSON cannot carry."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def clip(text: str, most_characters: int) -> str:
    """Keeps both ends: output tends to close with its verdict."""
    if len(text) <= most_characters + 50:
        return text
    half = most_characters // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"
