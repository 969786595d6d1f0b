"""Glyphs are the marks that the screen is drawn with, in Unicode or ASCII.

Each is one cell wide.
"""

from collections.abc import Mapping

from attrs import field

from agentrepl.core.calls import Status
from agentrepl.core.frozen import frozen
from agentrepl.view.text.fragments import Line

SPINS_PER_SECOND = 10
JOINT = " · "  # between two notes

_REMARKS = frozenset({"class:muted", "class:warning", "class:error", "class:removed"})


@frozen(kw_only=True)
class Glyphs:
    prompt: str
    cursor: str
    bar: str
    rule: str
    dashes: str  # a rule where content is cut
    ellipsis: str
    dot: str
    minus: str
    open: str
    closed: str
    up: str
    down: str
    thumb: str
    tick: str
    pin: str
    gap: str  # lines left out between hunks
    tab: str
    unchecked: str
    checked: str
    bullets: str  # by depth
    corners: str  # top left, top right, bottom left, bottom right
    spinner: str  # its frames
    statuses: Mapping[Status, str] = field(hash=False)


UNICODE = Glyphs(
    prompt="❯",
    cursor="▌",
    bar="│",
    rule="─",
    dashes="┄",
    ellipsis="…",
    dot="·",
    minus="−",
    open="▾",
    closed="▸",
    up="↑",
    down="↓",
    thumb="┃",
    tick="▪",
    pin="◆",
    gap="⋮",
    tab="→",
    unchecked="○",
    checked="✓",
    bullets="•◦",
    corners="╭╮╰╯",
    spinner="⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏",
    statuses={
        Status.PENDING: "○",
        Status.CONFIRMING: "?",
        Status.RUNNING: "●",
        Status.SUCCEEDED: "✓",
        Status.FAILED: "✗",
        Status.BLOCKED: "⊘",
        Status.CANCELLED: "−",
        Status.INTERRUPTED: "!",
    },
)

ASCII = Glyphs(
    prompt=">",
    cursor=">",
    bar="|",
    rule="-",
    dashes="-",
    ellipsis="~",
    dot=".",
    minus="-",
    open="v",
    closed=">",
    up="^",
    down="v",
    thumb="#",
    tick="*",
    pin="@",
    gap=":",
    tab=">",
    unchecked="o",
    checked="x",
    bullets="*-",
    corners="++++",
    spinner="|/-\\",
    statuses={
        Status.PENDING: "o",
        Status.CONFIRMING: "?",
        Status.RUNNING: "*",
        Status.SUCCEEDED: "+",
        Status.FAILED: "x",
        Status.BLOCKED: "#",
        Status.CANCELLED: "-",
        Status.INTERRUPTED: "!",
    },
)


def spinner(glyphs: Glyphs, now: float) -> str:
    return glyphs.spinner[int(now * SPINS_PER_SECOND) % len(glyphs.spinner)]


def seconds_to_next_spin(now: float) -> float:
    return (1 - now * SPINS_PER_SECOND % 1) / SPINS_PER_SECOND


def with_glyphs(text: str, glyphs: Glyphs) -> str:
    """Replace the punctuation in our own words with what the glyph set has."""
    if text.isascii():
        return text
    return text.replace("·", glyphs.dot).replace("…", glyphs.ellipsis).replace("−", glyphs.minus)


def remarks_with_glyphs(line: Line, glyphs: Glyphs) -> Line:
    """Apply `with_glyphs` to our own remarks in a line, which are known by their roles.

    A path, a command or a file's text has another role or none, and stays as it is.
    """
    if glyphs is UNICODE:
        return line
    return [
        (style, with_glyphs(text, glyphs) if style in _REMARKS or text == JOINT else text)
        for style, text in line
    ]
