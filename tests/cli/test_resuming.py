"""The real command with -p, against the strict mock."""

import datetime
import json
import os
import random
import re
import time
from itertools import count
from pathlib import Path

import pytest

from agentrepl.core.calls import Status
from agentrepl.core.events import CallFinished, CallStarted, PromptSent, ResponseFinished
from agentrepl.core.fs.folders import data_folder, state_folder
from agentrepl.store import index
from agentrepl.store.log import Log
from tests.support.api_rules import turns
from tests.support.mock_api import Gate, HttpError, MockApi, Reply, Text, Thinking, Use, last_blocks
from tests.support.stored import contents_of, events_in, exchange, path_of, store
from tests.support.warm import warmed

BYPASS = ("--mode", "bypass")


@pytest.fixture(scope="module")
def warm():
    with warmed() as server:
        yield server


@pytest.fixture
def api(monkeypatch):
    with MockApi(otherwise=Reply(Thinking("Hm."), "Done.")) as mock:
        for name, value in mock.environment.items():
            monkeypatch.setenv(name, value)
        yield mock


@pytest.fixture
def run(warm, api, tmp_path):
    def run(*arguments, folder=tmp_path, code=0):
        done = warm.run(*arguments, folder=folder)
        assert done.returncode == code, done.stderr
        return done

    return run


def newest():
    return index.listings(most=1)[0]


def blocks(body, kind=None):
    return [b for _, content in turns(body) for b in content if kind in (None, b["type"])]


def words(body):
    return "\n".join(block["text"] for block in blocks(body, "text"))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_fifty_kills_lose_nothing_and_run_nothing_twice(warm, run, api, tmp_path):
    chance, numbers, ran = random.Random(5), count(), tmp_path / "ran.txt"

    def work(_):
        names = [f"call_{next(numbers)}" for _ in range(2)]
        commands = [Use("bash", {"command": f"echo {name} >> ran.txt"}, id=name) for name in names]
        return Reply(
            Thinking("More."), "On.", commands[0], Use("list_dir", {"path": "."}), commands[1]
        )

    run("-p", "begin")
    path, api._otherwise = newest().path, work
    for number in range(50):
        warm.start("-c", "-p", f"prompt {number}", *BYPASS, folder=tmp_path)
        wait_until(lambda n=number: b'"prompt %d"' % n in path.read_bytes())
        goal = path.read_bytes().count(b"\n") + chance.randrange(10)
        wait_until(lambda goal=goal: path.read_bytes().count(b"\n") >= goal)
        time.sleep(chance.random() * 0.01)
        seen = path.read_bytes()
        assert warm.kill().returncode == -9
        assert path.read_bytes().startswith(seen)
    api._otherwise = Reply("Done.")
    assert run("-c", "-p", "end").stdout == "Done.\n"

    final = blocks(api.requests[-1])
    for body in api.requests:  # whatever the API was once sent is still there, thinking included
        assert blocks(body) == final[: len(blocks(body))]
    assert re.findall(r"prompt (\d+)", words(api.requests[-1])) == list(map(str, range(50)))
    results = {each.call_id: each.result.status for each in events_in(path, CallFinished)}
    called = [call.id for each in events_in(path, ResponseFinished) for call in each.calls]
    assert sorted(called) == sorted(each.call_id for each in events_in(path, CallFinished))
    assert set(results.values()) == {Status.SUCCEEDED, Status.INTERRUPTED}
    did_run = ran.read_text().split()
    assert len(did_run) == len(set(did_run))
    assert set(did_run) <= {each.call_id for each in events_in(path, CallStarted)}
    succeeded = {name for name, status in results.items() if status is Status.SUCCEEDED}
    assert {name for name in succeeded if name.startswith("call_")} <= set(did_run)


def test_a_kill_in_mid_call_with_a_torn_line_and_nuls_is_reported_and_not_rerun(
    warm, run, api, tmp_path
):
    os.mkfifo(tmp_path / "hold")
    api.add(Reply(Thinking("So."), Use("bash", {"command": "echo x >> ran; cat hold"})))
    warm.start("-p", "one", *BYPASS, folder=tmp_path)
    with open(tmp_path / "hold", "w"):
        warm.kill()
    path = newest().path
    *start, last = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*start, b"\0" * 99, last, b'{"type":"call_fini']))
    assert "Skipped 2 damaged lines" in run("-c", "-p", "two", *BYPASS).stderr
    run("-c", "-p", "three", *BYPASS)
    assert [each.text for each in events_in(path, PromptSent)] == ["one", "two", "three"]
    assert [each.result.status for each in events_in(path, CallFinished)] == [Status.INTERRUPTED]
    assert "not run again" in blocks(api.requests[-1], "tool_result")[0]["content"]
    assert (tmp_path / "ran").read_text() == "x\n"


def test_whichever_line_is_lost_the_api_takes_the_history(run, api):
    api.add(Reply(Thinking("So."), Use("list_dir", {"path": "."})))
    run("-p", "one")
    run("-c", "-p", "two")
    path = newest().path
    written = path.read_bytes().splitlines(keepends=True)
    for lost in range(len(written)):
        path.write_bytes(b"".join([*written[:lost], b"garbled\n", *written[lost + 1 :]]))
        assert "Skipped 1 damaged line" in run("-c", "-p", "three").stderr


def test_the_prefix_and_the_thinking_are_reused_and_ids_stay_unique(run, api):
    same = Reply(Thinking("So."), Use("list_dir", {"path": "."}, id="same"), id="same")
    api.add(same, Reply("One."), same)
    run("-p", "one", "--system", "Mine.", "--tools", "list_dir", "--model", "claude-sonnet-5-6")
    assert run("-r", newest().id[:6], "-p", "two").stderr == ""
    first, last = api.requests[1], api.requests[-1]
    assert {**last, "messages": last["messages"][:3]} == first
    stored = contents_of(newest().path.read_bytes())
    responses = [each.response_id for each in stored.events if isinstance(each, ResponseFinished)]
    assert (len(set(responses)), stored.damaged) == (4, 0)
    audit = (state_folder() / "audit.jsonl").read_text().splitlines()
    assert [json.loads(line)["conversation"] for line in audit] == [newest().id] * 2


@pytest.mark.parametrize(
    ("flag", "value", "field"),
    [
        ("--system", "Other.", "system"),
        ("--tools", "grep", "tools"),
        ("--model", "claude-haiku-4-5", "model"),
    ],
)
def test_a_flag_that_differs_takes_effect_and_lasts(run, api, flag, value, field):
    run("-p", "one")
    run("-c", "-p", "two", flag, value)
    run("-c", "-p", "three")
    first, second, third = api.requests
    assert first[field] != second[field] == third[field]
    assert [len(blocks(body, "thinking")) for body in (second, third)] == [0, 1]


def test_a_tool_whose_arguments_changed_between_versions_is_declared_again(run, api):
    run("-p", "one")
    path = newest().path
    path.write_bytes(path.read_bytes().replace(b'"file_path"', b'"older_name"'))
    run("-c", "-p", "two")
    assert api.requests[1]["tools"] == api.requests[0]["tools"]
    assert not blocks(api.requests[1], "thinking")


def test_a_new_date_is_told_once_in_a_new_message(run, api, tmp_path):
    store(tmp_path, *exchange("long ago"))
    for prompt in ("two", "three"):
        run("-c", "-p", prompt)
    assert api.requests[1]["system"][0]["text"] == "Be brief."
    told = re.findall(r"The date is now ([\d-]+)", words(api.requests[1]))
    assert len(told) == len(set(told))
    assert (datetime.date.today() - datetime.date.fromisoformat(told[0])).days <= 1


def test_the_mode_comes_back_but_never_bypass(run, api, tmp_path):
    def write(name):
        api.add(Reply(Use("write", {"file_path": name, "content": "x"})))

    run("-p", "one", "--mode", "edits")
    write("a")
    run("-c", "-p", "two")
    run("-c", "-p", "three", *BYPASS)
    write("b")
    assert "only with --mode bypass" in run("-c", "-p", "four").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_plan_mode_is_not_announced_again_but_its_end_is(run, api):
    run("-p", "one", "--mode", "plan")
    run("-c", "-p", "two")
    run("-c", "-p", "three", "--mode", "ask")
    assert re.findall(r"plan mode (\w+)", words(api.requests[-1])) == ["on", "off"]


def test_a_file_must_be_read_again_before_it_is_edited(run, api, tmp_path):
    (tmp_path / "a.txt").write_text("old")
    api.add(Reply(Use("read", {"file_path": "a.txt"})))
    run("-p", "one", "--mode", "edits")
    (tmp_path / "a.txt").write_text("old, and mine")
    api.add(Reply(Use("write", {"file_path": "a.txt", "content": "new"})))
    run("-c", "-p", "two")
    assert last_blocks(api.requests[-1])[0]["is_error"]
    assert (tmp_path / "a.txt").read_text() == "old, and mine"


def test_a_prompt_that_failed_is_named_on_resuming(run, api):
    api.add(HttpError(400, "no"))
    run("-p", "a long request", code=1)
    assert "Not sent last time: a long request" in run("-c", "-p", "two").stderr


def test_a_second_instance_is_refused_but_can_fork_and_view(warm, api, tmp_path):
    gate = Gate()
    api.add(Reply(Text("Half", gate)))
    warm.start("-p", "one", folder=tmp_path)
    gate.wait_reached()
    original = newest()
    before = original.path.read_bytes()
    with warmed() as other:
        refused = other.run("-c", "-p", "two", folder=tmp_path)
        assert (refused.returncode, "--fork" in refused.stderr) == (2, True)
        assert "you: one" in other.run("view", original.id[:5], folder=tmp_path).stdout
        assert "one" in other.run("export", original.id, folder=tmp_path).stdout
        assert other.run("list", "--delete", original.id, folder=tmp_path).returncode == 2
        assert other.run("-c", "--fork", "-p", "two", folder=tmp_path).stdout == "Done.\n"
    assert (original.path.read_bytes(), len(index.listings())) == (before, 2)
    warm.kill()
    assert warm.run("-r", original.id, "-p", "three", folder=tmp_path).returncode == 0
    assert re.findall("one|two|three", words(api.requests[-1])) == ["one", "three"]


def test_projects_stay_apart_and_a_renamed_one_goes_on_by_id(run, api, tmp_path):
    first, second, renamed = tmp_path / "a-b/c", tmp_path / "a/b-c", tmp_path / "new"
    for folder in (first, second):
        folder.mkdir(parents=True)
    run("-p", "one", folder=first)
    assert "no conversation" in run("-c", "-p", "two", folder=second, code=2).stderr
    assert run("list", folder=second).stdout == ""
    first.rename(renamed)
    api.add(Reply(Use("write", {"file_path": "made", "content": "x"})))
    run("-r", newest().id, "-p", "two", "--mode", "edits", folder=renamed)
    assert (renamed / "made").exists()
    assert f"The workspace is now {renamed}" in words(api.requests[-1])
    assert blocks(api.requests[-1], "thinking")
    assert run("list", folder=renamed).stdout.split() == [newest().id, "just", "now", "one"]
    assert str(renamed) in run("list", "--all", folder=second).stdout


def test_a_fork_reads_a_saved_output_after_the_original_is_deleted(run, api):
    api.add(Reply(Use("bash", {"command": "seq 100000"})))
    run("-p", "one", *BYPASS)
    original, told = newest(), last_blocks(api.requests[-1])[0]["content"]
    run("-c", "--fork", "-p", "two", "--mode", "ask")
    run("list", "--delete", original.id)
    file = re.search(r"All is in (\S+):", told)[1]
    api.add(Reply(Use("read", {"file_path": file, "offset": 54321, "limit": 1})))
    run("-c", "-p", "three")
    assert last_blocks(api.requests[-1])[0]["content"].count("54321") >= 2
    shown = events_in(newest().path, CallFinished)[0].result.output_file
    assert Path(shown).read_text().count("\n") == 100_000
    run("list", "--delete", newest().id)
    assert [*data_folder().glob("outputs/*"), *data_folder().glob("conversations/*")] == []


def test_where_nothing_can_be_saved_there_is_one_warning_and_an_answer(
    run, api, tmp_path, monkeypatch
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "file"))
    api.add(Reply(Use("bash", {"command": "seq 100000"})))
    done = run("-p", "one", *BYPASS)
    assert done.stdout == "Done.\n"
    assert done.stderr.count("is not being saved") == done.stderr.count("was not saved") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fork", "-p", "hi"], "Add -c"),
        (["hi", "-p", "-r"], "needs an id"),
        (["-r", "beef", "-p", "hi"], "No conversation has the id beef"),
        (["list", "--delete", ""], "No conversation"),
    ],
)
def test_wrong_usage_is_named_and_stores_nothing(run, arguments, message):
    assert message in run(*arguments, code=2).stderr
    assert not data_folder().exists()


def test_a_fork_is_told_from_its_original_by_its_title(tmp_path):
    log = store(tmp_path, *exchange("mend it"))
    for _ in range(2):
        log = Log.fork(log.id, tmp_path)
        log.close()
        assert index.read_metadata(log.folder).title == "mend it (fork)"


def test_the_branches_of_a_rewind_are_told_apart_in_the_list(tmp_path):
    title = "a title so long that it would push all else out of the line " * 2
    log = store(tmp_path, *exchange(title), *exchange("use a lock"), *exchange("use a queue"))
    prompts = [each.seq for each in events_in(path_of(log), PromptSent)]
    forks = [Log.fork(log.id, tmp_path, prompts[-1]) for _ in range(2)]
    for fork in forks:
        fork.close()
    labels = {each.id: each.label(60) for each in index.listings()}
    assert labels[log.id].endswith("... > use a queue")
    for fork in forks:
        assert labels[fork.id].endswith(f"... (fork) [{fork.id[:6]}] > use a lock")
