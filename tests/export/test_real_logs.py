"""Real logs of other agents: each call is in the JSON once, with the status that it had."""

import json
from collections import Counter
from pathlib import Path

import pytest

from agentrepl.importers.reading import load
from tests.export.documents import Page, exported

LOGS = Path(__file__).parents[3] / "shared" / "logs"
FILES = sorted(path for path in LOGS.rglob("*.json*") if not path.name.endswith(".meta.json"))
pytestmark = pytest.mark.skipif(not FILES, reason="needs the sample logs")
# By the start of a file's name: its own calls, then those failed, cancelled and interrupted.
COUNTS = {
    "7acd37a8": (71, 2, 4, 0),
    "937c6e6b": (26, 3, 0, 0),
    "a7da6a22": (108, 3, 1, 0),
    "agent-c8d9": (15, 1, 0, 0),
    "ef958aa1": (40, 0, 0, 0),
    "agent-a36e": (7, 0, 0, 0),
    "agent-a4ca": (24, 1, 0, 0),
    "agent-a528": (17, 0, 0, 0),
    "agent-a6aa": (6, 0, 0, 0),
    "agent-ab1e": (17, 2, 0, 0),
    "agent-aef0": (6, 0, 0, 0),
    "f852ad25": (35, 2, 2, 0),
    "fe869ecb": (32, 6, 0, 0),
    "session-624a": (48, 0, 0, 0),
    "rollout": (52, 5, 0, 0),  # polls fold into their command
    "session-2025": (10, 0, 0, 0),
    "lines-format": (1, 0, 0, 0),
    "before-compaction": (454, 10, 2, 6),
    "tree-format": (0, 0, 0, 0),
}
NESTED = {"a7da6a22": 15, "ef958aa1": 77}


def calls_in(items):
    return [item for item in items if item["type"] == "call"]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name[:17]}")
def test_each_call_is_exported_once_with_its_status(path):
    calls = calls_in(json.loads(exported(load(path), "json"))["items"])
    nested = [inner for call in calls for inner in calls_in(call.get("items", []))]
    ids = [call["id"] for call in calls + nested]
    assert len(ids) == len(set(ids))
    if path.stem == "record-types":  # its ids are scrubbed
        return
    [start] = [start for start in COUNTS if path.name.startswith(start)]
    total, failed, cancelled, interrupted = COUNTS[start]
    others = Counter(failed=failed, cancelled=cancelled, interrupted=interrupted)
    assert Counter(call["status"] for call in calls) == others + Counter(
        succeeded=total - others.total()
    )
    assert len(nested) == NESTED.get(start, 0)
    source = path.read_text(encoding="utf-8")
    assert all(f'"{call["id"]}"' in source for call in calls)


def test_a_page_of_a_real_log_has_a_row_for_each_call():
    page = Page(exported(load(next(LOGS.rglob("ef958aa1*.jsonl"))), "html"))
    assert sum(attributes.get("class") == "mark" for _, attributes in page.tags) == 40 + 77
