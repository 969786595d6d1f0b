import json
import os
import resource
import shutil
import stat
import subprocess
import sys
from contextlib import contextmanager

import jiter
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core import events
from agentrepl.core.calls import Call, Result, Status
from agentrepl.core.events import CallFinished, Noticed, PromptSent, QueueChanged, Renamed
from agentrepl.core.fs.folders import data_folder
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.text import scrub
from agentrepl.store import index, lines
from agentrepl.store.codec import BadRecord, decode, encode
from agentrepl.store.importers.reader import BadLog, load
from agentrepl.store.log import InUse, Log, StoreError, delete, find
from agentrepl.store.outputs import KeptOutputs
from agentrepl.tools.state import ToolState
from tests.support.stored import contents_of, events_in, exchange, path_of, store
from tests.support.stories import finished, response


@contextmanager
def room_for(size):
    """A write past this size is cut short and then refused, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    "record",
    [
        {},
        {"type": []},
        {"type": "prompt_sent"},
        {"type": "prompt_sent", "text": 1},
        {"type": "turn_ended", "outcome": "exploded"},
        {"type": "turn_ended", "outcome": "done", "unsent": "abc"},
        {"type": "call_finished", "call_id": "a", "result": None},
    ],
)
def test_a_record_of_the_wrong_shape_is_refused(record):
    with pytest.raises(BadRecord):
        decode(record)


def test_defaults_are_left_out_and_unknown_fields_are_passed_over():
    assert encode(PromptSent("hi")) == {"type": "prompt_sent", "text": "hi"}
    assert decode({"type": "prompt_sent", "text": "hi", "later": 1}) == PromptSent("hi")


@given(st.text(st.characters() | st.sampled_from("\ud83d\ude00\udce9\0\n\r\u2028")))
def test_any_text_is_one_line_of_strict_json_that_reads_back_as_the_model_saw_it(text):
    line = lines.as_line(encode(PromptSent(text)))
    assert line.count(b"\n") == 1
    assert jiter.from_json(line)["text"] == scrub(text)
    assert contents_of(line).events == [PromptSent(scrub(text))]


def test_deep_arguments_and_nan_cost_no_event():
    deep = json.loads('{"a":' * 300 + "1" + "}" * 300)
    for given_, kept in ((deep, deep), ({"n": float("nan")}, {"n": None})):
        line = lines.as_line(encode(events.CallRevised("a", given_)))
        assert contents_of(line).events == [events.CallRevised("a", kept)]


def test_nothing_is_written_before_a_prompt_and_then_all_is_private(tmp_path):
    log = Log()
    log.append(Renamed("Named early", seq=1))
    assert not data_folder().exists()
    log.append(PromptSent("hi", seq=2))
    ToolState(Workspace(tmp_path), KeptOutputs(log.folder)).new_output_file()
    log.close()
    for path in (data_folder(), *data_folder().rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    assert [each.title for each in index.listings()] == ["Named early"]


def test_a_cut_at_any_byte_keeps_every_whole_event_and_all_that_come_later(tmp_path):
    log = store(tmp_path, *exchange("é one"))
    data, whole = path_of(log).read_bytes(), events_in(path_of(log))
    for size in range(1, len(data)):
        path_of(log).write_bytes(data[:size])
        resumed = Log.resume(log.id)
        resumed.append(PromptSent("later", seq=99))
        resumed.close()
        kept = max(0, data[: size + 1].count(b"\n") - 1)
        read = events_in(path_of(log))
        assert (read[:kept], read[-1].text) == (whole[:kept], "later")


def test_nuls_bad_lines_and_unknown_events_cost_only_themselves(tmp_path):
    log = store(tmp_path, *exchange("one"), *exchange("two"))
    whole, written = events_in(path_of(log)), path_of(log).read_bytes().splitlines(keepends=True)
    written[2] = b"\0" * 50 + written[2]
    written[3] = written[3][:-1] + b"\0\0"
    written[5:5] = [b'{"type":"from_the_future"}\n', b"\xff[]\n", b"[]\n", written[4]]
    written.append(b'{"type":"response_finished","response_id":"r","blocks":[{}],"seq":70}\n')
    contents = contents_of(b"".join(written))
    assert (contents.events, contents.unknown, contents.damaged) == (whole, 1, 6)


@pytest.mark.parametrize(
    "fields",
    [
        '"time":1e12',
        '"usage":{"input_tokens":1%s}' % ("0" * 400),
        '"broken_arguments":{"a":1}',
        '"blocks":[{"type":"web_search_tool_result","tool_use_id":{}}]',
        '"blocks":[{"type":"other","a":%s}]' % ("[" * 500 + "]" * 500),
        '"type":"call_finished","call_id":"a","result":{"status":"failed","text":"",'
        '"facts":{"pixels":[1]}}',
    ],
    ids=lambda fields: fields[:20],
)
def test_a_value_that_could_not_be_shown_or_sent_is_damage(fields):
    start = '{"type":"response_finished","response_id":"r","blocks":[],'
    contents = contents_of(f'{start}"seq":7.0}}\n{start}{fields}}}\n'.encode())
    assert ([event.seq for event in contents.events], contents.damaged) == ([7], 1)


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    log = store(tmp_path, *exchange("one"))
    newer = path_of(log).read_bytes().replace(b'"version":1', b'"version":2')
    path_of(log).write_bytes(newer)
    for error, attempt in (
        (StoreError, lambda: Log.resume(log.id)),
        (StoreError, lambda: Log.fork(log.id, tmp_path)),
        (BadLog, lambda: load(path_of(log))),
    ):
        with pytest.raises(error, match=r"format 2.*Upgrade"):
            attempt()
    assert path_of(log).read_bytes() == newer


def test_a_full_disk_is_one_warning_and_is_caught_up_with():
    log, sent = Log(), [PromptSent(f"{n} " * 100, seq=n) for n in range(1, 8)]
    with room_for(400):
        told = [log.append(event) for event in sent[:-1]]
    assert [bool(notice) for notice in told] == [False, True, False, False, False, False]
    assert "not being saved: file too large" in told[1].text
    assert "being saved again" in log.append(sent[-1]).text
    log.close()
    assert contents_of(path_of(log).read_bytes()).damaged == 0
    assert events_in(path_of(log)) == sent


def test_a_data_folder_that_cannot_be_made_is_caught_up_with_too(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    (tmp_path / "data").touch()
    log = Log()
    assert "not being saved" in log.append(PromptSent("hi", seq=1)).text
    (tmp_path / "data").unlink()
    log.close()
    assert (log.problem, [each.title for each in index.listings()]) == ("", ["hi"])


def test_one_writer_at_a_time_and_a_command_does_not_inherit_the_lock(tmp_path):
    held = Log.resume(store(tmp_path, *exchange("one")).id)
    for attempt in (Log.resume, delete):
        with pytest.raises(InUse):
            attempt(held.id)
    waiting = [sys.executable, "-c", "print(flush=True); input()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(waiting, close_fds=False, **pipes) as command:
        command.stdout.readline()
        held.close()
        Log.resume(held.id).close()
        command.communicate(b"\n")


def test_open_calls_are_closed_once_and_queued_prompts_are_handed_back(tmp_path):
    calls = [Call("task", "task", status=Status.RUNNING), Call("next", "bash")]
    nested = response(Call("inner", "bash", status=Status.RUNNING), parent_id="task")
    log = store(tmp_path, PromptSent("go"), *response(*calls), *nested, QueueChanged(("then",)))
    for _ in range(2):
        Log.resume(log.id).close()
    closed = events_in(path_of(log), CallFinished)
    assert [(each.call_id, each.parent_id, each.result.error) for each in closed] == [
        ("inner", "task", "agentrepl stopped while it ran"),
        ("task", None, "agentrepl stopped while it ran"),
        ("next", None, "agentrepl stopped before it began"),
    ]
    assert [each.unsent for each in events_in(path_of(log), events.TurnEnded)] == [("then",)]


def test_a_fork_can_stop_before_a_prompt(tmp_path):
    log = store(tmp_path, *exchange("one"), *exchange("two"))
    before, (first, second) = path_of(log).read_bytes(), events_in(path_of(log), PromptSent)
    fork = Log.fork(log.id, tmp_path, second.seq)
    fork.close()
    assert events_in(path_of(fork)) == events_in(path_of(log))[:4]
    empty = Log.fork(log.id, tmp_path, first.seq)
    empty.close()
    assert not empty.folder.exists()
    assert path_of(log).read_bytes() == before


async def test_a_saved_output_lasts_as_long_as_any_conversation_that_names_it(tmp_path):
    log = Log.resume(store(tmp_path, *exchange("one")).id)
    state = ToolState(Workspace(tmp_path), KeptOutputs(log.folder))
    shared, own = state.child().new_output_file(), state.new_output_file()
    log.append(Noticed(f"All is in {shared}", seq=50))
    fork = Log.fork(log.id, tmp_path)
    await state.aclose()
    for each in (log, fork):
        each.close()
    assert own.exists()
    delete(log.id)
    later = ToolState(Workspace(tmp_path), KeptOutputs(fork.folder))
    assert [(p.exists(), later.owns(p)) for p in (shared, own)] == [(True, True), (False, False)]
    delete(fork.id)
    assert [path for path in data_folder().rglob("*") if path.is_file()] == []


def test_lists_are_by_folder_and_newest_first_even_without_their_notes(tmp_path):
    names = ["a-b/c", "a/b-c", os.fsdecode(b"r\xe9s"), os.fsdecode(b"r\xe8s"), "a-b/c"]
    logs = [store(tmp_path / name, *exchange(f"in\n{n}")) for n, name in enumerate(names)]
    for age, log in enumerate(logs):
        os.utime(path_of(log), (age, age))
    (logs[0].folder / "about.json").write_text("{")
    (index.conversations_folder() / "stray").touch()
    titles = [[each.title for each in index.listings(tmp_path / name)] for name in names[:4]]
    assert titles == [["in 4", "in 0"], ["in 1"], ["in 2"], ["in 3"]]
    assert find(logs[1].id[:9]).id == logs[1].id
    for start in ("", "..", "zz"):
        with pytest.raises(StoreError, match="No conversation"):
            find(start)


def test_the_viewer_reads_a_log_but_no_file_that_it_names_elsewhere(tmp_path):
    result = Result(Status.SUCCEEDED, "cut", output_file=str(tmp_path / "diary.txt"))
    log = store(tmp_path, PromptSent("go"), *response(finished("bash", {}, result)))
    with path_of(log).open("a") as file:
        file.write('{"type":"from_the_future"}\n{"type":"prompt_sent"}\n')
    *read, ended, skipped = load(path_of(log))
    assert read[:-1] == events_in(path_of(log))[:-1]
    assert read[-1].result == Result(Status.SUCCEEDED, "cut")
    assert isinstance(ended, events.TurnEnded)
    assert skipped.text == "Skipped 1 unknown record and 1 damaged line."


@given(st.lists(st.integers(1, 8), max_size=20))
def test_a_repeated_line_is_read_once_in_whatever_order_the_lines_are(seqs):
    data = b"".join(lines.as_line(encode(Noticed("a", seq=seq))) for seq in seqs)
    contents, kept = contents_of(data), list(dict.fromkeys(seqs))
    assert [event.seq for event in contents.events] == kept
    assert (contents.damaged, contents.last_seq) == (len(seqs) - len(kept), max(seqs, default=0))


@pytest.mark.parametrize("how", ["data folder", "own folder", "log", "moved"])
def test_a_log_that_is_removed_is_written_again_whole(tmp_path, how):
    log = Log.resume(store(tmp_path, *exchange("first")).id)
    before = path_of(log).read_bytes()
    if how == "moved":
        data_folder().rename(tmp_path / "trash")
    elif how == "log":
        path_of(log).unlink()
    else:
        shutil.rmtree(data_folder() if how == "data folder" else log.folder)
    assert "saved there again" in log.append(PromptSent("second", seq=10)).text
    assert log.append(PromptSent("third", seq=11)) is None
    assert path_of(log).read_bytes().startswith(before)
    prompts = [each.text for each in events_in(path_of(log), PromptSent)]
    assert prompts == ["first", "second", "third"]
    assert find(log.id).title == "first"
    assert stat.S_IMODE(path_of(log).stat().st_mode) == 0o600
    with pytest.raises(InUse):
        Log.resume(log.id)
    log.close()


def test_a_log_that_is_removed_after_the_last_event_is_written_on_closing(tmp_path):
    log = Log.resume(store(tmp_path, *exchange("first")).id)
    before = path_of(log).read_bytes()
    shutil.rmtree(data_folder())
    log.close()
    assert path_of(log).read_bytes() == before


@pytest.mark.parametrize("first", ["secret", "hidden"])
def test_a_log_that_is_replaced_by_a_copy_or_an_edit_is_carried_on(tmp_path, first):
    log = Log.resume(store(tmp_path, *exchange("secret")).id)
    (tmp_path / "copy").write_text(path_of(log).read_text().replace("secret", first))
    (tmp_path / "copy").replace(path_of(log))
    assert log.append(PromptSent("second", seq=10)) is None
    log.close()
    assert [each.text for each in events_in(path_of(log), PromptSent)] == [first, "second"]


def test_a_removed_log_that_cannot_be_written_again_is_told_of_and_kept(tmp_path):
    log = Log.resume(store(tmp_path, *exchange("first")).id)
    shutil.rmtree(data_folder())
    data_folder().touch()
    assert "not being saved" in log.append(PromptSent("second", seq=10)).text
    data_folder().unlink()
    assert log.append(PromptSent("third", seq=11))
    log.close()
    assert len(events_in(path_of(log), PromptSent)) == 3
