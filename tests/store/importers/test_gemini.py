import hashlib
import json

import pytest

from agentrepl.core.calls import Hunk
from agentrepl.core.events import Noticed, PromptSent, ResponseFinished, Usage
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.text.fragments import plain
from tests.store.importers.samples import (
    GEMINI,
    GEMINI_MESSAGES,
    GEMINI_START,
    TEXTS,
    calls,
    folded,
    gemini_call,
    lines,
    loaded,
    only,
    statuses,
    texts,
)


def reply(*asked, **more):
    return {"id": "r", "type": "gemini", "content": "Hm.", "toolCalls": list(asked), **more}


@pytest.mark.parametrize("form", ["gemini", "gemini document"])
def test_both_forms_give_statuses_and_facts(tmp_path, form):
    events = loaded(tmp_path, TEXTS[form])
    listing, make, edit, refused = calls(events).values()
    assert (listing.result.output, listing.facts.count) == ("src/\na.py", 2)
    assert (make.status, make.facts.exit_code, make.result.output) == ("failed", 2, "no rule")
    assert edit.facts.changes[0].hunks == (Hunk(9, 9, ("-a", "+b")),)
    assert (refused.status, refused.result.error) == ("cancelled", "refused")
    assert [x.usage for x in only(ResponseFinished, events) if not x.blocks] == [Usage(30, 5, 20)]
    assert not only(Noticed, events)


def test_a_message_that_comes_again_adds_only_what_is_new(tmp_path):
    done = gemini_call("a", "read_file", {"file_path": "a"}, "text")
    waiting = {"id": "a", "name": "read_file", "args": done["args"], "status": "executing"}
    masked = reply(gemini_call("a", "read_file", {}, "[masked]"))
    results = {"id": "u", "type": "user", "content": done["result"]}
    history = {"$set": {"messages": [masked], "summary": "Reading"}}
    events = loaded(
        tmp_path, [GEMINI_START, reply(), reply(waiting), reply(done), results, history]
    )
    assert texts(ResponseFinished, events) == ["Hm."]
    assert (calls(events)["a"].result.output, folded(events).title) == ("text", "Reading")
    assert not only(PromptSent, events)


def test_a_rewind_is_marked_and_the_rows_stay(tmp_path):
    events = loaded(tmp_path, [*GEMINI, {"$rewindTo": "2"}])
    assert len(calls(events)) == 4
    assert texts(Noticed, events)[0].startswith("Went back")


def test_a_header_with_messages_may_be_followed_by_lines(tmp_path):
    records = [{**GEMINI_START, "messages": GEMINI_MESSAGES[:1]}, *GEMINI_MESSAGES[1:]]
    assert loaded(tmp_path, records) == loaded(tmp_path, GEMINI)


def test_the_order_of_keys_does_not_matter(tmp_path):
    text = json.dumps({**GEMINI_START, "messages": GEMINI_MESSAGES}, sort_keys=True)
    assert statuses(loaded(tmp_path, text)) == statuses(loaded(tmp_path, GEMINI))


def test_a_subagent_nests_under_its_call(tmp_path):
    (tmp_path / "talk").mkdir()
    (tmp_path / "talk/kid.jsonl").write_text(lines(GEMINI))
    task = gemini_call("task", "invoke_agent", {"prompt": "Tidy"}, "Done", agentId="kid")
    assert calls(loaded(tmp_path, [GEMINI_START, reply(task)]))["task"].nested_calls == 4


@pytest.mark.parametrize(
    ("hashed", "first_tool", "folder"),
    [
        (b"/home/a/shop", "read_file", "/home/a/shop"),
        (b"/home/a/shop", "list_directory", "/home/a/shop"),
        (b"/renamed", "list_directory", "/home/a/shop/src"),
        (b"/renamed", "read_file", ""),
    ],
)
def test_the_workspace_is_found_among_the_paths_of_its_calls(tmp_path, hashed, first_tool, folder):
    start = {**GEMINI_START, "projectHash": hashlib.sha256(hashed).hexdigest()}
    first = gemini_call("a", first_tool, {"path": "/home/a/shop/src/"}, "")
    later = gemini_call("b", "read_file", {"file_path": "/home/a/notes"}, "")
    assert folded(loaded(tmp_path, [start, reply(first, later)])).workspace == folder


@pytest.mark.parametrize("name", ["grep_search", "search_file_content"])
def test_a_search_is_shown_as_one_under_either_of_its_names(tmp_path, name):
    search = gemini_call("a", name, {"pattern": "x"}, "File: a.py\nL3: x = 1")
    view = Registry().view(calls(loaded(tmp_path, [GEMINI_START, reply(search)]))["a"])
    assert (plain(view.title), plain(view.summary)) == ("Search Files", "1 match in 1 file")
