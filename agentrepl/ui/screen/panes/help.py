"""This module makes the help page from the tables of keys and commands."""

from collections.abc import Sequence
from functools import lru_cache

from agentrepl.ui.commands.table import Command
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key, Table, label
from agentrepl.ui.screen.panes.pane import Content
from agentrepl.view.rows.page import PANE_MARGIN, FixedSheet, Page, Section
from agentrepl.view.text.blocks import Text
from agentrepl.view.text.layout import lay_out
from agentrepl.view.text.sheet import Look

HEADINGS = {
    Scope.ANYWHERE: "Anywhere",
    Scope.PROMPT: "At the prompt",
    Scope.BROWSE: "Browsing",
    Scope.PANE: "In a pane",
    Scope.REVIEW: "Reviewing changes, beside the pane's keys",
    Scope.SIDE: "In the side pane",
    Scope.DIALOG: "In the dialog",
}
_KEY_CELLS = 16

_Rows = list[tuple[str, str]]


def help_content(
    table: Table, commands: Sequence[Command], first: Scope, look: Look, *, has_prompt: bool
) -> Content:
    scopes = sorted(HEADINGS, key=lambda scope: scope is not first)
    topics = [(HEADINGS[scope], key_rows(table[scope])) for scope in scopes if table[scope]]
    sign = "/" if has_prompt else ":"  # while browsing, a slash searches
    listed = [(f"{sign}{command.name}", command.does) for command in commands]
    topics.insert(1, ("Commands", listed))

    @lru_cache(maxsize=1)
    def page(width: int, _: bool) -> Page:
        sections: list[Section] = []
        for heading, rows in topics:
            sections.append(
                Section(lay_out(Text(heading, "class:heading"), width, look), PANE_MARGIN)
            )
            for keys, does in rows:
                sections += _row(keys, does, width, look)
            sections.append(Section(FixedSheet([()]), PANE_MARGIN))
        return Page(sections[:-1])

    return Content("HELP", page, has_cursor=False, is_aside=True)


def by_purpose(keys: Sequence[Key]) -> dict[str, list[Key]]:
    """Group keys by their description, leaving out any that has none."""
    rows: dict[str, list[Key]] = {}
    for key in keys:
        if key.does and key.presses:
            rows.setdefault(key.does, []).append(key)
    return rows


def key_rows(keys: Sequence[Key]) -> _Rows:
    return [(_presses(row), does) for does, row in by_purpose(keys).items()]


def _presses(row: Sequence[Key]) -> str:
    """Name the keys of one row. A run that counts from 1 to 9 is named by its ends."""
    names = [", ".join(map(label, key.presses)) for key in row]
    if names == [f"{names[0][:-1]}{digit}" for digit in range(1, 10)]:
        return f"{names[0]} to {names[-1]}"
    return " / ".join(names)


def _row(keys: str, does: str, width: int, look: Look) -> list[Section]:
    column = min(_KEY_CELLS, width // 4)
    margin = [*PANE_MARGIN, ("", " " * (column + 2))]
    words = lay_out(Text(does), max(1, width - column - 5), look)
    if len(keys) <= column:
        return [Section(words, margin, [*PANE_MARGIN, ("class:key", f"{keys:{column}}  ")])]
    own_line = lay_out(Text(keys, "class:key"), max(1, width - 2), look)
    return [Section(own_line, PANE_MARGIN), Section(words, margin)]
