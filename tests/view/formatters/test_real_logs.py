"""Calls that other agents really made, where their logs lie beside the checkout."""

import contextlib
import json
from pathlib import Path

import pytest

from agentrepl.view.formatters.registry import FORMATTERS, Registry
from agentrepl.view.text.fragments import plain
from tests.support.sample_calls import ended

LOGS = Path(__file__).parents[4] / "shared" / "logs"


def calls_in(record):
    match record:
        case (
            {"type": "tool_use", "name": name, "input": dict(arguments)}
            | {"type": "toolCall", "name": name, "arguments": dict(arguments)}
            | {"name": name, "args": dict(arguments)}
        ):
            yield name, arguments
        case {"type": "function_call", "name": name, "arguments": str(text)} if text[:1] == "{":
            yield name, json.loads(text)
        case {"type": "custom_tool_call", "name": name, "input": str(text)}:
            yield name, json.loads(text) if text[:1] == "{" else {"input": text}
        case {"type": "web_search_call", "action": action}:
            yield "web_search_call", {"action": action}
        case {"stopReason": "aborted" | "error"}:
            pass  # Its arguments are cut.
        case dict() | list():
            for inner in record.values() if isinstance(record, dict) else record:
                yield from calls_in(inner)


def records(path):
    text = path.read_text(encoding="utf-8")
    for piece in [text] if path.suffix == ".json" else text.split("\n"):
        with contextlib.suppress(ValueError):
            yield json.loads(piece)


@pytest.mark.skipif(not LOGS.is_dir(), reason="needs sample logs in ../shared/logs")
def test_no_real_call_falls_back_to_the_default_view():
    registry = Registry()
    known = {name for formatter in FORMATTERS for name in formatter.names}
    found = [call for path in LOGS.rglob("*.json*") for call in calls_in(list(records(path)))]
    assert len(found) > 900
    for name, arguments in found:
        view = registry.view(ended(name, arguments, "done"))
        assert "unexpected arguments" not in plain(view.summary), (name, arguments)
        assert "formatter failed" not in plain(view.summary), (name, arguments)
        assert name not in known or view.argument or view.body, (name, arguments)
