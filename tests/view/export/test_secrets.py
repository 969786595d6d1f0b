"""Secrets are hidden wherever they are, and however a tool has dressed them."""

import json

import pytest
from attrs import evolve

from agentrepl.core.calls import (
    Facts,
    FileChange,
    Hit,
    Hunk,
    JobActivity,
    LiveOutput,
    Result,
    Source,
)
from agentrepl.core.events import JobProgressed
from agentrepl.view.export.formats import FORMATS
from tests.support.stories import finished, one_by_one, ran, response
from tests.view.export.documents import Page, everywhere, exported

BODY = "Zq7" * 16
TOKEN = "sk-ant-" + BODY
KEY = ["-----BEGIN PRIVATE" + " KEY-----", BODY, BODY, "Zq7Zq7==", "-----END PRIVATE KEY-----"]


@pytest.mark.parametrize("name", FORMATS)
def test_a_secret_is_masked_everywhere_unless_the_user_says_otherwise(name):
    # So far along that a row's heading would cut it short of its shape.
    story = everywhere(f"{'word ' * 9}{TOKEN}")
    assert "Zq7" not in exported(story, name)
    assert TOKEN in exported(story, name, masks=False)


@pytest.mark.parametrize("name", FORMATS)
def test_colours_numbers_and_signs_do_not_shield_a_secret(name, tmp_path):
    (tmp_path / "out").write_text("line\n" * 9000 + TOKEN)
    saved = ran("env", "line\n")
    numbered = "".join(f"{number:6}→{line}\n" for number, line in enumerate([*KEY, "after"], 1))
    hunk = Hunk(1, 1, tuple("+" + line for line in [*KEY, "after"]))
    hits = tuple(Hit("k", n, line, ((0, 9),)) for n, line in enumerate([*KEY, TOKEN], 1))
    calls = [
        ran("grep --color ant", f"sk-\x1b[31mant\x1b[0m-{BODY}\n\x1b[32m{TOKEN}\n"),
        ran("grep -rn . keys", "".join(f"keys/id:{n}:{line}\n" for n, line in enumerate(KEY))),
        evolve(saved, result=evolve(saved.result, output_file=str(tmp_path / "out"))),
        finished("Read", {"file_path": "id.pem"}, Result.succeeded(numbered)),
        finished("write", {"file_path": "id.pem", "content": "\n".join(KEY)}, Result.succeeded("")),
        finished("grep", {"pattern": "."}, Result.succeeded("", Facts(hits=hits))),
        finished("patch", {"input": ["\n-".join(KEY)]}, Result.succeeded("")),
        finished("login", {"password": "Zq7"}, Result.succeeded("")),
    ]
    change = Result.succeeded("", Facts(changes=(FileChange("id.pem", (hunk,)),)))
    text = exported(one_by_one([*calls, finished("edit", {}, change)]), name)
    text = Page(text).text if name == "html" else text
    assert "Zq7" not in text
    assert text.count("after") >= 2


def test_ids_stay():
    call = evolve(ran("true"), id=TOKEN)
    assert json.loads(exported(response(call), "json"))["items"][0]["id"] == TOKEN


def test_masking_leaves_a_source_cited():
    facts = Facts(sources=(Source("https://example.com", "Page", is_cited=True),))
    search = finished("web_search", {"query": "q"}, Result.succeeded("", facts))
    assert "Page (cited)" in exported(response(search), "text")


@pytest.mark.parametrize("name", FORMATS)
def test_what_a_running_job_has_printed_is_masked(name):
    job = Facts(job_id="job1", job_running=True, awaits_job=True)
    call = finished("bash", {"command": "serve"}, Result.succeeded("", job))
    printed = JobProgressed(call.id, JobActivity(LiveOutput(f"key {TOKEN}", 1), 1))
    text = exported([*response(call), printed], name)
    assert "Zq7" not in text and (name == "json" or "key " in text)
