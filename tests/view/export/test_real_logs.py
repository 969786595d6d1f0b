"""A real log with subagents. The importers' own tests count the calls of every such log."""

import json
from pathlib import Path

import pytest

from agentrepl.store.importers.reader import load
from tests.store.importers.samples import folded
from tests.view.export.documents import Page, exported

LOG = next((Path(__file__).parents[4] / "shared" / "logs").rglob("ef958aa1*.jsonl"), None)


def calls_in(items):
    for item in items:
        if item["type"] == "call":
            yield item["id"], item["status"]
            yield from calls_in(item.get("items", []))


@pytest.mark.skipif(not LOG, reason="needs the sample logs")
def test_each_call_is_exported_once_with_its_status():
    events = load(LOG)
    rows = [(row.call.id, row.call.status) for row in folded(events).rows.values()]
    assert sorted(calls_in(json.loads(exported(events, "json"))["items"])) == sorted(rows)
    page = Page(exported(events, "html"))
    assert sum(attributes.get("class") == "mark" for _, attributes in page.tags) == len(rows) == 117
