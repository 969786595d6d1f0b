"""The manual's reference tables are made from the code. `UPDATE_SNAPSHOTS=1` rewrites them."""

import ast
import inspect
import json
import os
from itertools import pairwise
from typing import Literal, get_args, get_origin

import attrs

from agentrepl.agent.instructions import library
from agentrepl.cli.completions import commands
from agentrepl.tools.registry import BUILT_IN_TOOLS
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import label
from agentrepl.ui.screen.panes.help import HEADINGS, by_purpose
from tests.support.settings_files import DOCS
from tests.support.surface import keys_and_commands, setting_tables, without_none

# Read while tests are collected, because each test runs in an emptied environment.
IS_UPDATING = bool(os.environ.get("UPDATE_SNAPSHOTS"))


def assert_generated(page, name, *paragraphs):
    before, mark, rest = (DOCS / page).read_text("utf-8").partition(f"<!-- generated: {name} -->")
    stale, end, after = rest.partition("<!-- end -->")
    fresh = "\n\n".join(["", *filter(None, paragraphs), ""])
    assert end
    if IS_UPDATING:
        (DOCS / page).write_text(before + mark + fresh + end + after, "utf-8")
    else:
        assert stale == fresh, f"{page} is stale. Set UPDATE_SNAPSHOTS=1."


def table(columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    cells = (" | ".join(cell.replace("|", "\\|") for cell in line) for line in lines)
    return "\n".join(f"| {line} |" for line in cells) if rows else ""


def listed(items):
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def usage(argument):
    value = f"[{argument.value}]" if argument.is_value_optional else argument.value
    return f"`{' '.join(filter(None, (', '.join(argument.flags), value)))}`"


def test_every_subcommand_and_flag():
    paragraphs, explained = [], []
    for command in commands():
        rows = [[usage(each), each.about] for each in command.arguments if "-h" not in each.flags]
        if command.words and not command.children:
            paragraphs += [f"### agentrepl {' '.join(command.words)}", command.about]
        paragraphs.append(table(["argument", "does"], [r for r in rows if r not in explained]))
        if repeated := [row[0] for row in rows if row in explained]:
            paragraphs.append(f"As above, it takes {listed(repeated)}.")
        explained += rows
    assert_generated("commands.md", "flags", *paragraphs)


async def test_every_command():
    _, built_in = await keys_and_commands()
    rows = [[f"`/{each.name}`", each.does] for each in built_in]
    assert_generated("commands.md", "commands", table(["command", "does"], rows))
    assert {each.name for each in built_in} == {
        *library.BUILT_IN_COMMANDS,
        "init",
        "merge",  # which a file replaces outside a worktree
        "review",  # the one that a file can replace
    }


def cell(words):
    """Of the nine keys for tabs, the first and the last are enough."""
    return f"{words[0]} to {words[-1]}" if len(words) == 9 else " / ".join(words)


def presses(keys):
    return cell([", ".join(f"`{label(each)}`" for each in key.presses) for key in keys])


def names(keys):
    return cell(["fixed" if key.name == "open_dialog" else f"`{key.name}`" for key in keys])


async def test_every_key():
    paragraphs, browsing = [], []
    for scope, keys in (await keys_and_commands())[0].items():
        rows = [[presses(row), does, names(row)] for does, row in by_purpose(keys).items()]
        paragraphs.append("### " + HEADINGS.get(scope, "After `/`, `:` or `f`"))
        if scope is Scope.DIALOG:
            fixed = table(["key", "does"], [row[:2] for row in rows])
            paragraphs += ["No setting changes these.", fixed]
        else:
            shared = [row for row in rows if row in browsing and scope in (Scope.PANE, Scope.SIDE)]
            own = [row for row in rows if row not in shared]
            paragraphs.append(table(["key", "does", f"name in `[keys.{scope}]`"], own))
            if shared:
                actions = [name for row in shared for name in row[2].split(" / ")]
                paragraphs.append(f"These are as in browsing: {listed(actions)}.")
        if scope is Scope.BROWSE:
            browsing = rows
    assert_generated("keys.md", "keys", *paragraphs)


def texts_under_fields(kind):
    (definition,) = ast.parse(inspect.getsource(kind)).body
    return {
        field.target.id: text.value.value
        for field, text in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def takes(field):
    """Its choices, or else its type. The default is in bold."""
    hint = without_none(field.type)
    choices = get_args(hint) if get_origin(hint) is Literal else (True, False) * (hint is bool)

    def shown(value):
        text = value if isinstance(value, str) else json.dumps(value)
        return f"**`{text}`**" if value == field.default else f"`{text}`"

    if choices:
        words = ", ".join(map(shown, choices))
    else:
        kinds = {str: "text", int: "integer", float: "number", tuple: "list"}
        words = kinds.get(get_origin(hint) or hint, "table")
        if isinstance(field.default, int | str) and field.default not in ("", attrs.NOTHING):
            words += f", {shown(field.default)}"
    return words + " (required)" * (field.default is attrs.NOTHING)


def test_every_setting():
    paragraphs = []
    for title, kind, fields in setting_tables():
        texts = texts_under_fields(kind)
        own = [each for each in fields if not each.inherited]
        rows = [[f"`{each.name}`", takes(each), texts[each.name]] for each in own]
        rows += [["every key of `[api]`", "", "For this provider alone."]] * (own != fields)
        columns = [f"in `[{title}]`" if title else "at the top", "takes", "means"]
        paragraphs.append(table(columns, rows))
    assert_generated("settings.md", "settings", *paragraphs)


def test_every_tool():
    def arguments(schema):
        required = schema.get("required", ())
        return ", ".join(
            f"**`{name}`**" if name in required else f"`{name}`" for name in schema["properties"]
        )

    rows = [[f"`{each.name}`", arguments(each.schema)] for each in BUILT_IN_TOOLS]
    assert_generated("tools.md", "tools", table(["tool", "arguments"], rows))
