"""This module decides what the rule above the prompt and the status line say at this moment."""

import time
from functools import lru_cache

from agentrepl.core.humanize import plural
from agentrepl.ui.screen.footer.status import (
    Hint,
    describe,
    draw_rule,
    draw_status,
    figures,
    place,
)
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Count, Key, Table, label
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Line
from agentrepl.view.text.glyphs import seconds_to_next_spin
from agentrepl.view.transcript.items import Row

_ROOMY_CELLS = 110
# Where room is short these lead: the answer that a pane waits for, then the way to all the keys.
_LEADING_HINTS = {"merge": 0, "hand_over": 0, "help": 1}
_SLOW_SECONDS = 5  # a hint for every quick command would flicker
_MODE_HINT_CELLS = 60  # on a narrower screen the hint would take the place of the mode itself
# By badge. Keys go by name, so that a hint follows a key that was bound anew.
_HINTS = {
    "": {"browse": "browse", "next_mode": "mode", "new_line": "new line"},
    "SHELL": {"run_command": "runs it, unasked and unsandboxed"},
    "INSERT": {"normal_mode": "normal mode", "next_mode": "mode", "new_line": "new line"},
    "NORMAL": {"browse": "browse", "next_mode": "mode"},
    "VISUAL": {"normal_mode": "normal mode"},
    "BROWSE": {
        "next_item previous_item": "move",
        "toggle": "open",
        "search": "search",
        "prompt": "prompt",
        "quit": "quit",
        "continue": "continue",
        "help": "keys",
    },
    "SELECT": {"copy": "copy", "select": "cancel"},
    "PANE": {
        "close": "close",
        "next_call previous_call": "calls",
        "search": "search",
        "select": "select",
        "raw": "JSON",
        "help": "keys",
    },
    "CONTEXT": {"close": "close", "leave_out": "leave out, or put back", "help": "keys"},
    "JSON": {"close": "close", "raw": "back", "copy": "copy", "help": "keys"},
    "REQUEST": {"close": "back to the question", "down up": "scroll", "search": "search"},
    "REVIEW": {
        "close": "close",
        "next_hunk previous_hunk": "hunks",
        "revert_hunk": "revert",
        "comment": "comment",
        "go": "its call",
        "help": "keys",
    },
    "MERGE": {
        "merge": "merge",
        "close": "close",
        "next_hunk previous_hunk": "hunks",
        "help": "keys",
    },
    "CONFLICT": {"hand_over": "have the agent resolve", "close": "close", "help": "keys"},
    "STATUS": {"close": "close", "go_to_row": "its call", "down up": "move", "search": "search"},
    "HELP": {"close": "close", "down up": "scroll", "search": "search"},
    "PINS": {"close": "back", "next_pin previous_pin": "pins", "unpin": "unpin", "help": "keys"},
}


class Bars:
    """Draws the rule above the prompt and the status line, from the state of a tab."""

    def __init__(self, tab: Tab, count: Count, scheduler: FrameScheduler) -> None:
        self._tab = tab
        self._focus = tab.focus
        self._dialog = tab.dialog
        self._pane = tab.pane
        self._count = count
        self._flash = tab.flash
        self._scheduler = scheduler
        self._go_on: Key | None = None
        self._background: Key | None = None
        self._glyphs = tab.pages.look.glyphs
        self._draw_status = lru_cache(1)(draw_status)  # most frames leave it as it was
        self._presses: dict[Scope, dict[str, str]] = {scope: {} for scope in Scope}

    def hint_at(self, table: Table) -> None:
        self._go_on = next((key for key in table[Scope.ANYWHERE] if key.name == "go_on"), None)
        self._background = next((k for k in table[Scope.PROMPT] if k.name == "background"), None)
        self._presses = {
            scope: {key.name: label(key.presses[0]) for key in keys if key.presses}
            for scope, keys in table.items()
        }

    def rule(self, width: int) -> Line:
        tab, glyphs = self._tab, self._glyphs
        doing: Line = []
        if tab.activity.is_busy and (self._dialog.box is None or tab.transcript.is_a_call_running):
            now = time.time()
            doing = describe(tab.activity, now, glyphs)
            self._scheduler.soon(seconds_to_next_spin(now))
        notes = [self._pane.status()] if self._focus.is_open(Scope.PANE) else self._browsing()
        dot = ("class:muted", f" {glyphs.dot} ")
        right = [fragment for note in notes if note for fragment in (dot, *note)][1:]
        return draw_rule(doing, clean_line(right), width, glyphs)

    def status(self, width: int) -> Line:
        tab, labels, badge = self._tab, self._tab.labels, self._badge()
        hints = self._hints(badge, width)
        if tab.activity.is_busy and (press := self._presses[Scope.ANYWHERE].get("interrupt")):
            hints.insert(0, (press, "interrupt"))
        if self._count.typed:
            hints = [(str(self._count.typed), "")]
        ranked = figures(labels.model, labels.mode, tab.activity)
        if labels.folder and self._focus.current in (Scope.PROMPT, Scope.DIALOG):
            ranked.insert(0, place(labels.folder, labels.branch, self._glyphs))
        if labels.jobs:
            ranked.insert(0, (1, ("class:accent", plural(labels.jobs, "job"))))
        message = self._flash.draw()
        return self._draw_status(badge, tuple(hints), message, tuple(ranked), width, self._glyphs)

    def _browsing(self) -> list[Line]:
        tab, down = self._tab, self._glyphs.down
        notes = [tab.finder.status()]
        if chosen := tab.outline.filter:
            notes.insert(0, [("class:warning", f"{chosen.text[:20]}: {len(chosen.matches):,}")])
        if new := tab.viewport.new_below:
            notes.append([("class:accent", f"{down} {new:,} new")])
        elif not (any(notes) or tab.viewport.is_following or tab.viewport.is_at_end):
            notes.append([("class:muted", f"{down} more")])
        return notes

    def _badge(self) -> str:
        tab, scope = self._tab, self._focus.current
        if scope is Scope.PROMPT:
            return tab.draft.badge()
        if scope is Scope.BROWSE:
            return "SELECT" if tab.browser.selected_from else "BROWSE"
        if scope is Scope.PANE and self._pane.content:
            return "SELECT" if self._pane.is_selecting else self._pane.content.badge
        return "PINS" if scope is Scope.SIDE else ""

    def _is_command_slow(self) -> bool:
        """Tell whether a command that can be moved to the background has run for a while."""
        if not (self._background and self._background.when and self._background.when()):
            return False
        starts = (row.call.started_at for row in self._tab.transcript.open_rows.values())
        return any(time.time() - start > _SLOW_SECONDS for start in starts if start)

    def _hints(self, badge: str, width: int) -> list[Hint]:
        scope = self._focus.current
        if scope is Scope.DIALOG:  # it lists its other keys itself
            press = self._presses[scope].get("next_mode")
            has_room = width >= _MODE_HINT_CELLS and not self._dialog.takes_text()
            return [(press, "mode")] if press and has_room else []
        if not self._presses[scope]:
            return []  # there are no keys yet
        is_review = badge in ("REVIEW", "MERGE", "CONFLICT")
        presses = self._presses[scope] | (self._presses[Scope.REVIEW] if is_review else {})
        wanted = list(_HINTS.get(badge, _HINTS["HELP"]).items())
        if scope is Scope.PROMPT and self._tab.draft.menu.choices():
            wanted = [("complete", "take"), ("menu_close", "close")]
        if self._go_on and self._go_on.when and self._go_on.when():
            return [(label(press), "go on without undo") for press in self._go_on.presses[:1]]
        if badge == "REVIEW" and self._tab.labels.has_comments:
            wanted.insert(1, ("next_comment", "next comment"))
        if badge == "BROWSE" and self._tab.side.items:
            wanted.insert(0, ("side", "pins"))
        cursor = self._tab.viewport.cursor
        call = cursor.call if isinstance(cursor, Row) else None
        if badge == "BROWSE" and call and (call.facts.changes or call.nested_changes):
            wanted.insert(0, ("redo", "redo") if call.is_undone else ("undo", "undo"))
        if self._is_command_slow():
            wanted.insert(0, ("background", "background"))
        if badge == "BROWSE" and call and call.is_left_out:
            wanted.insert(0, ("leave_out", "put back"))
        if width < _ROOMY_CELLS:  # the last hints are dropped
            wanted.sort(key=lambda hint: _LEADING_HINTS.get(hint[0], len(_LEADING_HINTS)))
        hints = [
            ("/".join(presses[name] for name in names.split()), does)
            for names, does in wanted
            if all(name in presses for name in names.split())
        ]
        return [*hints[:1], ("/help", "for keys"), *hints[1:]] if scope is Scope.PROMPT else hints
