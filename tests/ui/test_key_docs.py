"""The tables in docs/keys.md are made from the application's own."""

import os
from pathlib import Path
from types import SimpleNamespace

from agentrepl.commands.conversations import conversation_commands
from agentrepl.commands.models import model_commands
from agentrepl.instructions.library import BUILT_IN
from agentrepl.ui import app
from agentrepl.ui.controls import key_table
from agentrepl.ui.focus import Scope
from agentrepl.ui.help import HEADINGS, by_purpose
from agentrepl.ui.keys import label
from tests.support.screen import on_screen

PAGE = Path(__file__).parents[2] / "docs" / "keys.md"
# Read while tests are collected, because each test runs in an emptied environment.
IS_UPDATING = bool(os.environ.get("UPDATE_SNAPSHOTS"))


def table_of(heading, note, columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    cells = ("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
    return "\n".join(["", f"## {heading}", "", note, "", *cells, ""])


def presses(keys):
    return " / ".join(", ".join(f"`{label(each)}`" for each in key.presses) for key in keys)


def names(keys):
    return " / ".join("fixed" if key.name == "open_dialog" else f"`{key.name}`" for key in keys)


def scope_table(scope, keys):
    heading, rows = HEADINGS.get(scope, "After `/`, `:` or `f`"), by_purpose(keys).items()
    if scope is Scope.DIALOG:
        listed = [[presses(row), does] for does, row in rows]
        return table_of(heading, "No setting changes these.", ["Key", "Does"], listed)
    listed = [[presses(row), does, names(row)] for does, row in rows]
    listed += [[presses([key]), "", names([key])] for key in keys if not key.does]
    return table_of(heading, f"Set in `[keys.{scope}]`.", ["Key", "Does", "Name"], listed)


def every_command(user):
    """With those that need a real model or a stored conversation, which this screen lacks."""
    agent = SimpleNamespace(switching=True, log=True)
    more = [*model_commands(agent, None), *conversation_commands(agent, None)]
    return [*user.parts.commands.table, *more]


async def test_no_custom_command_can_take_a_built_in_name():
    async with on_screen() as user:
        assert {each.name for each in every_command(user)} == {*BUILT_IN, "init"}


async def test_the_page_lists_every_key_and_command(monkeypatch):
    table = {}

    def kept(*arguments):
        table.update(key_table(*arguments))
        return table

    monkeypatch.setattr(app, "key_table", kept)
    async with on_screen() as user:
        commands = [[f"`/{each.name}`", each.does] for each in every_command(user)]
    note = "Type one at the prompt, or after `:` while browsing."
    tables = "".join(scope_table(scope, keys) for scope, keys in table.items())
    tables += table_of("Commands", note, ["Command", "Does"], commands)
    fresh = PAGE.read_text(encoding="utf-8").partition("-->\n")[0] + "-->\n" + tables
    if IS_UPDATING:
        PAGE.write_text(fresh, encoding="utf-8")
    assert PAGE.read_text(encoding="utf-8") == fresh, "keys.md is stale. Set UPDATE_SNAPSHOTS=1."
