"""The three examples in CONTRIBUTING.md, each registered by the line that it gives."""

import re
import runpy
from types import SimpleNamespace

import pytest

import agentrepl
from agentrepl.core.calls import Call
from agentrepl.store.importers import reader
from agentrepl.tools.registry import BUILT_IN_TOOLS
from agentrepl.tools.schema import spec_for
from agentrepl.view.formatters import registry
from agentrepl.view.formatters.view import Fold, Formatter
from agentrepl.view.text.fragments import plain
from tests.support.api_fixtures import api, start
from tests.support.mock_api import Reply, Use
from tests.support.settings_files import ROOT, examples, save

__all__ = ["api", "start"]

PAGE = "../CONTRIBUTING.md"
ADDITION = re.compile(r"Add `(.*?)` to `(\w+)` in `(.*?)`")


@pytest.fixture
def entry(tmp_path):
    def entry(number):
        line, table, file = ADDITION.findall((ROOT / "CONTRIBUTING.md").read_text())[number]
        assert table in runpy.run_path(str(ROOT / file))
        made = runpy.run_path(str(save(tmp_path / "new.py", examples(PAGE, "python")[number])))
        known = {"spec_for": spec_for, "Formatter": Formatter, "Fold": Fold}
        return eval(line, {**known, **made, "acme": SimpleNamespace(**made)})

    return entry


async def test_the_tool_runs_under_the_policy_and_the_formatter_draws_it(
    entry, start, tmp_path, monkeypatch
):
    save(tmp_path / "a.txt", "one two three")
    uses = [Use("count_words", {"file_path": name}) for name in ("a.txt", "gone", "../outside")]
    async with start(*map(Reply, uses), Reply("Ok."), tools=(*BUILT_IN_TOOLS, entry(0))) as rig:
        await rig.ask()
    assert [each.status for each in rig.results] == ["succeeded", "failed", "blocked"]

    monkeypatch.setattr(registry, "FORMATTERS", (*registry.FORMATTERS, entry(1)))
    result = rig.results[0]
    view = registry.Registry().view(
        Call("id", "count_words", {"file_path": "a.txt"}, result.status, result)
    )
    row = [plain(each) for each in (view.title, view.argument, view.summary)]
    assert row == ["Count Words", "a.txt", "3 words"]


def test_the_importer_reads_its_log(entry, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "FORMATS", (*reader.FORMATS, entry(2)))
    prompt, call = agentrepl.load(save(tmp_path / "log", examples(PAGE, "json")[0]))
    assert prompt.text == "What is here?"
    assert (call.arguments, call.status, call.output) == ({"command": "ls"}, "succeeded", "a.py")
