"""The tables in docs/command-line.md are made from the parsers."""

import os

from agentrepl.usage.outline import commands
from tests.support.settings_files import DOCS

PAGE = DOCS / "command-line.md"
# Read while tests are collected, because each test runs in an emptied environment.
IS_UPDATING = bool(os.environ.get("UPDATE_SNAPSHOTS"))


def row(argument):
    value = f"[{argument.value}]" if argument.is_value_optional else argument.value
    cells = f"`{' '.join(filter(None, (', '.join(argument.flags), value)))}`", argument.about
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def section(command):
    rows = "".join(row(each) for each in command.arguments if "-h" not in each.flags)
    table = f"\n| argument | does |\n|---|---|\n{rows}" if rows else ""
    return f"\n## {' '.join(('agentrepl', *command.words))}\n\n{command.about}\n{table}"


def test_the_page_lists_every_command_and_flag():
    start = PAGE.read_text(encoding="utf-8").partition("-->\n")[0]
    fresh = start + "-->\n" + "".join(map(section, commands()))
    if IS_UPDATING:
        PAGE.write_text(fresh, encoding="utf-8")
    assert PAGE.read_text(encoding="utf-8") == fresh, "It is stale. Set UPDATE_SNAPSHOTS=1."
