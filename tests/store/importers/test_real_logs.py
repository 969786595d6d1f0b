"""Logs that the agents really wrote, where they lie beside the checkout."""

from collections import Counter
from pathlib import Path

import pytest

from agentrepl.core.events import Noticed, ResponseFinished
from agentrepl.store.importers.reader import load
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.text.fragments import plain
from tests.store.importers.samples import folded, only, texts

LOGS = Path(__file__).parents[4] / "shared" / "logs"
pytestmark = pytest.mark.skipif(not LOGS.is_dir(), reason="needs sample logs in ../shared/logs")

# Rows, failed, cancelled, without a result, and rows of subagents.
COUNTS = {
    "7acd37a8*": (71, 2, 4, 0, 0),
    "937c6e6b*": (26, 3, 0, 0, 0),
    "a7da6a22*": (108, 3, 1, 0, 15),
    "agent-c8d9b115*": (15, 1, 0, 0, 0),
    "ef958aa1*.jsonl": (40, 0, 0, 0, 77),
    "agent-a36e*.jsonl": (7, 0, 0, 0, 0),
    "agent-a4ca*.jsonl": (24, 1, 0, 0, 0),
    "agent-a528*.jsonl": (17, 0, 0, 0, 0),
    "agent-a6aa*.jsonl": (6, 0, 0, 0, 0),
    "agent-ab1e*.jsonl": (17, 2, 0, 0, 0),
    "agent-aef0*.jsonl": (6, 0, 0, 0, 0),
    "f852ad25*": (35, 2, 2, 0, 0),
    "fe869ecb*": (32, 6, 0, 0, 0),
    "*-624a4a58*": (48, 0, 0, 0, 0),
    "rollout-*": (52, 5, 0, 0, 0),
    "*-5b959dae.json": (10, 0, 0, 0, 0),
    "lines-format*": (1, 0, 0, 0, 0),
    "before-compaction*": (454, 10, 2, 6, 0),
    "tree-format*": (0, 0, 0, 0, 0),
}


@pytest.mark.parametrize("pattern", COUNTS)
def test_each_call_is_there_once_with_its_status(pattern):
    [path] = LOGS.rglob(pattern)
    events = load(path)
    rows = folded(events).rows
    own = Counter(row.call.status for row in rows.values() if not row.parent)
    found = (
        own.total(),
        own["failed"],
        own["cancelled"],
        own["interrupted"],
        len(rows) - own.total(),
    )
    assert found == COUNTS[pattern]
    assert [call.id for x in only(ResponseFinished, events) for call in x.calls] == list(rows)
    assert not [text for text in texts(Noticed, events) if text.startswith(("Skipped", "Went"))]
    registry = Registry()
    for row in rows.values():
        summary = plain(registry.view(row.call).summary)
        assert "unexpected" not in summary and "formatter failed" not in summary


@pytest.mark.parametrize("agent", ["claude-code", "codex"])
def test_every_type_of_record_loads(agent, caplog):
    assert folded(load(LOGS / agent / "record-types.jsonl")).rows
    assert not caplog.records
