"""What each format holds."""

import json

import pytest
from attrs import evolve

from agentrepl.core.calls import Call, Result, Status
from agentrepl.core.events import (
    Attachment,
    Level,
    Noticed,
    Outcome,
    PromptSent,
    PromptWithdrawn,
    Renamed,
    TurnEnded,
)
from agentrepl.view.export.formats import FORMATS
from tests.support.sample_calls import SAMPLES
from tests.support.snapshots import assert_snapshot
from tests.support.stories import edited, finished, one_by_one, ran, read, response, said, thought
from tests.view.export.documents import Page, exported

TASK = {"description": "Find the loops", "prompt": "List each retry loop."}
STORY = [
    Renamed("The flaky test"),
    PromptSent("why is __init__.py slow?"),
    thought("Look first."),
    *response(evolve(edited("a.py", "wait(1)", "wait(2)"), id="toolu_edit")),
    *response(evolve(ran("pytest", "\x1b[31m1 failed\x1b[0m\n", exit_code=1), id="toolu_run")),
    *response(evolve(finished("task", TASK, Result.succeeded("There is **one**.")), id="toolu_t")),
    *response(evolve(read("b.py"), id="toolu_inner"), parent_id="toolu_t"),
    Noticed("Compacted", Level.WARNING, detail="The *summary*."),
    said("It **waits**."),
    *response(Call("toolu_open", "bash", {"command": "make\nmake install"})),
    TurnEnded(Outcome.INTERRUPTED),
    PromptSent("never mind", seq=99),
    PromptWithdrawn(99),
]


@pytest.mark.parametrize("name", ["json", "md", "text"])
def test_a_conversation_reads_as_approved(name):
    """The JSON one is the frozen sample of version 1: no field of it may change or go."""
    assert_snapshot(f"export/{name}", exported(STORY, name).split("\n"))


@pytest.mark.parametrize("name", FORMATS)
def test_a_saved_output_is_whole_and_a_lost_one_says_so(name, tmp_path):
    (tmp_path / "out").write_text("first\nthe middle\nlast\n")
    calls = [ran("make", "first\nlast\n"), ran("make", "kept\n")]
    calls = [
        evolve(call, result=evolve(call.result, output_file=str(tmp_path / file)))
        for call, file in zip(calls, ["out", "gone"], strict=True)
    ]
    text = exported(one_by_one(calls), name)
    assert "the middle" in text
    assert "kept" in text and "no longer on disk" in text


@pytest.mark.parametrize("name", FORMATS)
def test_every_kind_of_call_is_exported(name):
    text = exported(one_by_one(SAMPLES.values()), name)
    text = Page(text).text if name == "html" else text
    for words in ("self.jitter() * 2", "test_case_5 PASSED", "primerange(1000)", "LIMIT_14"):
        assert words in text


def test_json_is_strict_whatever_the_arguments():
    arguments = {"n": float("nan"), "text": "\x9b\ud800\x1b"}
    text = exported(response(Call("a", "odd", arguments, Status.PENDING)), "json")
    [call] = json.loads(text, parse_constant=pytest.fail)["items"]
    assert call["arguments"] == {**arguments, "n": "NaN"}


def test_a_page_has_all_the_code_after_it_stops_colouring(monkeypatch):
    monkeypatch.setattr("agentrepl.view.export.html.blocks._COLOURED_CHARACTERS", 20)
    calls = [read("a.py", "import early\n"), read("b.py", "import late\n")]
    html = exported(one_by_one(calls), "html")
    assert "import</span> early" in html
    assert "import late" in html


def test_a_long_prompt_is_folded_and_whole():
    lines = [f"line {number}." for number in range(40)]
    for text in ("\n".join(lines), " ".join(lines * 9), "x" * 4000):
        page = Page(exported([Renamed("t"), PromptSent(text)], "html"))
        assert "details" in dict(page.tags)
        assert "".join(text.split()) in "".join(page.text.replace("… the rest", "").split())


@pytest.mark.parametrize("name", FORMATS)
def test_a_prompts_attachments_are_named(name):
    text = exported([PromptSent("look", (Attachment("plan 7", "its words"),))], name)
    assert "plan 7" in text and "its words" not in text
