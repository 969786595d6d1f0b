"""Formats numbers and errors as a row or a message says them."""

from collections.abc import Sequence


def duration(seconds: float) -> str:
    """Format a length of time: `12ms`, `0.2s`, `1m 05s`, `2h 03m`."""
    milliseconds = max(0, round(seconds * 1000))
    if milliseconds < 100:
        return f"{milliseconds}ms"
    if round(seconds, 1) < 60:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m {rest:02}s"
    return f"{minutes // 60}h {minutes % 60:02}m"


def size(size_bytes: float) -> str:
    """Format a size in powers of 1024: `512 B`, `1.5 KB`, `16 MB`."""
    amount, units = size_bytes, ["B", "KB", "MB", "GB", "TB"]
    while round(amount) >= 1024 and len(units) > 1:
        amount, units = amount / 1024, units[1:]
    figure = f"{amount:.1f}".removesuffix(".0") if amount < 10 else f"{amount:.0f}"
    return f"{figure} {units[0]}"


def percent(share: float) -> str:
    """Format a share as `12%`, or as `<1%` if it is little but not nothing."""
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"


def plural(count: int, noun: str) -> str:
    """Format a count with its noun: `1 file`, `1,200 files`, `2 matches`, `3 entries`."""
    if count == 1:
        return f"1 {noun}"
    if noun.endswith(("s", "x", "ch", "sh")):
        return f"{count:,} {noun}es"
    if noun.endswith("y") and not noun.endswith(("ay", "ey", "oy")):
        return f"{count:,} {noun[:-1]}ies"
    return f"{count:,} {noun}s"


def some_of(names: Sequence[str], most: int = 2, joint: str = ", ") -> str:
    """Name up to `most` things, or else one fewer and how many more there are."""
    if len(names) <= most:
        return joint.join(names)
    return f"{joint.join(names[: most - 1])} and {len(names) - most + 1:,} more"


def line_count(text: str) -> int:
    return text.count("\n") + (not text.endswith("\n")) if text else 0


def os_cause(error: OSError) -> str:
    """Word an error to go inside a sentence: `permission denied`."""
    return (error.strerror or str(error)).lower()


def ago(seconds: float) -> str:
    """Format an age: `just now`, `5m ago`, `3h ago`, `12d ago`."""
    for unit, length in (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{int(seconds // length)}{unit} ago"
    return "just now"
