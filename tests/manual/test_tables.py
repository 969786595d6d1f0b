"""The manual's reference tables are made from the code. `UPDATE_SNAPSHOTS=1` rewrites them."""

import ast
import inspect
import json
import os
import re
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


def presses(keys):
    return " / ".join(", ".join(f"`{label(each)}`" for each in key.presses) for key in keys)


def names(keys):
    return " / ".join("fixed" if key.name == "open_dialog" else f"`{key.name}`" for key in keys)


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
    hint = without_none(field.type)
    if get_origin(hint) is Literal:
        return ", ".join(f"`{each}`" for each in get_args(hint))
    words = {str: "text", int: "a whole number", bool: "`true`, `false`", tuple: "a list"}
    words[float] = "a number"
    return words.get(get_origin(hint) or hint, "a table")


def default(field):
    if field.default is attrs.NOTHING:
        return "required"
    is_empty = field.default in (None, ()) or isinstance(field.default, attrs.Factory)
    return "" if is_empty else f"`{json.dumps(field.default)}`"


def test_every_setting():
    paragraphs = []
    for name, kind, fields in setting_tables():
        texts = texts_under_fields(kind)
        own = [each for each in fields if not each.inherited]
        rows = [[f"`{each.name}`", takes(each), default(each), texts[each.name]] for each in own]
        rows += [["every key of `[api]`", "", "", "For this provider alone."]] * (own != fields)
        columns = [f"in `[{name}]`" if name else "at the top", "takes", "default", "means"]
        paragraphs.append(table(columns, rows))
    assert_generated("settings.md", "settings", *paragraphs)


def test_every_tool():
    def arguments(schema):
        required = schema.get("required", ())
        return ", ".join(
            f"**`{name}`**" if name in required else f"`{name}`" for name in schema["properties"]
        )

    def first_sentence(description):
        return re.split(r"(?<=\.) ", " ".join(description.split()))[0]

    rows = [
        [f"`{t.name}`", arguments(t.schema), first_sentence(t.description)] for t in BUILT_IN_TOOLS
    ]
    assert_generated(
        "tools.md", "tools", table(["tool", "arguments", "as the model is told"], rows)
    )
