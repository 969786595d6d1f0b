"""This module draws the rule that says what is going on, and the status line beneath the prompt."""

import math
import os
import time
from collections.abc import Sequence
from functools import lru_cache

from agentrepl.core.humanize import duration, percent
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.text.cells import clip, clip_middle, line_width, pad
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Fragment, Line, plain
from agentrepl.view.text.glyphs import Glyphs, spinner
from agentrepl.view.transcript.activity import Activity

Hint = tuple[str, str]  # a key, and what it does
_SPARE_RANK = 3
_NAME_CELLS = 20

FLASH_SECONDS = 3.0


def draw_rule(left: Line, right: Line, cells: int, glyphs: Glyphs) -> Line:
    end = [("", " "), *right, ("", " "), ("class:rule", glyphs.rule * 2)] if right else []
    words = clip(left, max(0, cells - line_width(end) - 4), glyphs.ellipsis)
    start = [("class:rule", glyphs.rule), ("", " "), *words, ("", " ")] if words else []
    return [*start, ("class:rule", glyphs.rule * (cells - line_width(start + end))), *end]


def describe(activity: Activity, now: float, glyphs: Glyphs) -> Line:
    if activity.started_at is None:
        return []
    mark = ("class:accent", spinner(glyphs, now) + " ")
    retry = activity.retry
    if retry is None:
        seconds = int(now - activity.started_at)
        elapsed = f"{seconds}s" if seconds < 60 else duration(seconds)
        return [mark, ("", activity.doing), ("class:muted", f" {elapsed}" if seconds > 0 else "")]
    left = math.ceil(retry.time + retry.delay_seconds - now)
    when = f"Retrying in {left}s" if left > 0 else "Retrying"
    why = f" ({retry.attempt}/{retry.max_attempts}) {glyphs.dot} {retry.reason}"
    return clean_line([mark, ("class:warning", when), ("class:muted", why)])


def figures(model: str, mode: str, activity: Activity) -> list[tuple[int, Fragment]]:
    """Return the status line's figures in the order shown, each with its rank.

    The lowest rank is the last to give up its room.
    """
    shown = [(3, ("class:muted", model.removeprefix("claude-")))]
    shown.append((0, ("class:warning", mode)) if mode != "ask" else (4, ("class:muted", mode)))
    shown = [(rank, (style, text)) for rank, (style, text) in shown if text]
    if tokens := activity.context_tokens:
        shown.append((6, ("class:muted", f"{_short(tokens)} tokens")))
        if activity.context_window:
            share = tokens / activity.context_window
            shown.append((1, ("class:warning" if share > 0.8 else "class:muted", percent(share))))
    if (cost := activity.usage.cost_usd) is not None:
        text = "<$0.01" if 0 < cost < 0.005 else f"${cost:.2f}"
        shown.append((2, ("class:muted", text + "+" * bool(activity.usage.unpriced_requests))))
    return shown


@lru_cache(maxsize=1)
def _place_text(folder: str, branch: str, ellipsis: str) -> str:
    name, branch = (
        clip_middle(plain(clean_line([("", text)])), _NAME_CELLS, ellipsis)
        for text in (os.path.basename(folder) or folder, branch)
    )
    return f"{name} ({branch})" if branch else name


def place(folder: str, branch: str, glyphs: Glyphs) -> tuple[int, Fragment]:
    """Return the figure that names the folder and its branch, with its rank."""
    return 5, ("class:muted", _place_text(folder, branch, glyphs.ellipsis))


def draw_status(
    badge: str,
    hints: Sequence[Hint],
    message: Fragment | None,
    ranked: Sequence[tuple[int, Fragment]],
    cells: int,
    glyphs: Glyphs,
) -> Line:
    """Fit a badge, hints and figures on one line.

    A message takes the place of the hints. Where room is short, the later hints go first.
    """
    dot = ("class:muted", f" {glyphs.dot} ")
    left: list[Fragment] = [("class:mode", f" {badge} "), ("", " ")] if badge else [("", "  ")]
    words = [[("class:key", key), ("class:muted", f" {does}")] for key, does in hints]
    if message:
        words = [clean_line([message])]
    left += words.pop(0) if words else []
    if line_width(left) > cells and message:
        left = clean_line([message])
    kept = list(ranked)
    while kept and line_width(left) + 3 + line_width(_joined(kept, dot)) > cells:
        kept.remove(max(kept))
    # The help and the way out matter more than the model, the folder or the tokens.
    needed = line_width(_joined([each for each in kept if each[0] < _SPARE_RANK], dot))
    wanted = line_width(left) + 3
    for hint in words[: 2 if badge else 1]:
        wanted += line_width([dot, *hint])
        while wanted + needed <= cells < wanted + line_width(_joined(kept, dot)):
            kept.remove(max(kept))
    right = _joined(kept, dot)
    room = cells - line_width(right) - 1
    for hint in words:
        if line_width([*left, dot, *hint]) + 2 <= room:
            left += [dot, *hint]
    if not right:
        return clip(left, cells, glyphs.ellipsis)
    return [*pad(left, room), *right]


def _joined(ranked: Sequence[tuple[int, Fragment]], dot: Fragment) -> list[Fragment]:
    return clean_line([fragment for _, each in ranked for fragment in (dot, each)][1:])


def _short(count: int) -> str:
    if count < 1000:
        return str(count)
    return f"{count / 1000:.1f}k" if count < 100_000 else f"{count // 1000:,}k"


class Flash:
    """Holds a message that the status line shows for a few seconds, once its tab is shown."""

    def __init__(self, scheduler: FrameScheduler) -> None:
        self._scheduler = scheduler
        self._message = ("", "")
        self._until = 0.0  # infinite until it is first drawn

    def say(self, text: str, style: str = "class:accent") -> None:
        self._message, self._until = (style, text), math.inf
        self._scheduler.now()

    def warn(self, text: str) -> None:
        self.say(text, "class:warning")

    def clear(self) -> None:
        self._until = 0.0

    def draw(self) -> tuple[str, str] | None:
        self._until = min(self._until, time.monotonic() + FLASH_SECONDS)
        remaining = self._until - time.monotonic()
        if remaining <= 0:
            return None
        self._scheduler.after(remaining)
        return self._message
