"""This module decides what the rule above the prompt and the status line say at this moment."""

import time
from functools import lru_cache

from agentrepl.core.humanize import plural
from agentrepl.ui.screen.footer.status import Hint, describe, draw_rule, draw_status, figures
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key, Table, label
from agentrepl.ui.screen.parts import Labels, Parts
from agentrepl.view.rows.headers import SPINS_PER_SECOND
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Line
from agentrepl.view.transcript.items import Row

_ROOMY_CELLS = 110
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
    "HELP": {"close": "close", "down up": "scroll", "search": "search"},
    "PINS": {"close": "back", "next_pin previous_pin": "pins", "unpin": "unpin", "help": "keys"},
}


class Bars:
    def __init__(self, parts: Parts, labels: Labels) -> None:
        self._parts = parts
        self._labels = labels
        self._go_on: Key | None = None
        self._glyphs = parts.drawer.look.glyphs
        self._draw_status = lru_cache(1)(draw_status)  # most frames leave it as it was
        self._presses: dict[Scope, dict[str, str]] = {scope: {} for scope in Scope}

    def hint_at(self, table: Table) -> None:
        self._go_on = next((key for key in table[Scope.ANYWHERE] if key.name == "go_on"), None)
        self._presses = {
            scope: {key.name: label(key.presses[0]) for key in keys if key.presses}
            for scope, keys in table.items()
        }

    def rule(self, width: int) -> Line:
        parts, glyphs = self._parts, self._glyphs
        doing: Line = []
        if parts.activity.is_busy and (
            parts.dialog.box is None or parts.transcript.is_a_call_running
        ):
            now = time.time()
            doing = describe(parts.activity, now, glyphs)
            parts.painter.after((1 - now * SPINS_PER_SECOND % 1) / SPINS_PER_SECOND)
        notes = [parts.pane.status()] if parts.focus.is_open(Scope.PANE) else self._browsing()
        dot = ("class:muted", f" {glyphs.dot} ")
        right = [fragment for note in notes if note for fragment in (dot, *note)][1:]
        return draw_rule(doing, clean_line(right), width, glyphs)

    def status(self, width: int) -> Line:
        parts, labels, badge = self._parts, self._labels, self._badge()
        hints = self._hints(badge, width)
        if parts.activity.is_busy and (press := self._presses[Scope.ANYWHERE].get("interrupt")):
            hints.insert(0, (press, "interrupt"))
        if parts.count.typed:
            hints = [(str(parts.count.typed), "")]
        ranked = figures(labels.model, labels.mode, parts.activity)
        if labels.jobs:
            ranked.insert(0, (1, ("class:accent", plural(labels.jobs, "job"))))
        message = parts.flash.draw()
        return self._draw_status(badge, tuple(hints), message, tuple(ranked), width, self._glyphs)

    def _browsing(self) -> list[Line]:
        parts, down = self._parts, self._glyphs.down
        notes = [parts.finder.status()]
        if chosen := parts.outline.filter:
            notes.insert(0, [("class:warning", f"{chosen.text[:20]}: {len(chosen.matches):,}")])
        if new := parts.viewport.new_below:
            notes.append([("class:accent", f"{down} {new:,} new")])
        elif not (any(notes) or parts.viewport.is_following or parts.viewport.is_at_end):
            notes.append([("class:muted", f"{down} more")])
        return notes

    def _badge(self) -> str:
        parts, scope = self._parts, self._parts.focus.current
        if scope is Scope.PROMPT:
            return parts.draft.badge()
        if scope is Scope.BROWSE:
            return "SELECT" if parts.browser.selected_from else "BROWSE"
        if scope is Scope.PANE and parts.pane.content:
            return "SELECT" if parts.pane.is_selecting else parts.pane.content.badge
        return "PINS" if scope is Scope.SIDE else ""

    def _hints(self, badge: str, width: int) -> list[Hint]:
        scope = self._parts.focus.current
        if scope is Scope.DIALOG or not self._presses[scope]:
            return []  # it lists its own keys, or there are none yet
        presses = self._presses[scope] | (self._presses[Scope.REVIEW] if badge == "REVIEW" else {})
        wanted = list(_HINTS.get(badge, _HINTS["HELP"]).items())
        if scope is Scope.PROMPT and self._parts.draft.menu.choices():
            wanted = [("complete", "take"), ("menu_close", "close")]
        if self._go_on and self._go_on.when and self._go_on.when():
            return [(label(press), "go on without undo") for press in self._go_on.presses[:1]]
        if badge == "BROWSE" and self._parts.side.items:
            wanted.insert(0, ("side", "pins"))
        cursor = self._parts.viewport.cursor
        call = cursor.call if isinstance(cursor, Row) else None
        if badge == "BROWSE" and call and (call.facts.changes or call.nested_changes):
            wanted.insert(0, ("redo", "redo") if call.is_undone else ("undo", "undo"))
        if width < _ROOMY_CELLS:  # the last hints are dropped, and the help leads to them all
            wanted.sort(key=lambda hint: hint[0] != "help")
        hints = [
            ("/".join(presses[name] for name in names.split()), does)
            for names, does in wanted
            if all(name in presses for name in names.split())
        ]
        return [*hints[:1], ("/help", "for keys"), *hints[1:]] if scope is Scope.PROMPT else hints
