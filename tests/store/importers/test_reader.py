import gzip
import io
import json
import os
import subprocess
import sys

import pytest

from agentrepl.core.events import Noticed, PromptSent, ResponseFinished
from agentrepl.store.importers import json_records, record_source
from agentrepl.store.importers.reader import BadLog, LogReader, load
from tests.store.importers.samples import (
    CLAUDE,
    DOCUMENTS,
    GEMINI_MESSAGES,
    GEMINI_START,
    LINES,
    MESSAGES,
    TEXTS,
    lines,
    loaded,
    statuses,
    texts,
    user,
)

VARIANTS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", "\n\t\n")).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 LE": lambda text: text.encode("utf-16-le"),
    "UTF-16 BE": lambda text: text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "two gzips": lambda text: gzip.compress(text[:50].encode()) + gzip.compress(text[50:].encode()),
}


class Trickle(io.BytesIO):
    def read1(self, size):
        return super().read1(3)


def caught_up(reader):
    events = reader.read()
    while not reader.is_at_end:
        events += reader.read()
    return events


def refusal(path):
    with pytest.raises(BadLog) as raised:
        load(path)
    assert str(path) in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", TEXTS)
def test_every_variant_reads_as_the_clean_file_however_it_arrives(tmp_path, name, variant):
    clean, data = loaded(tmp_path, TEXTS[name]), VARIANTS[variant](TEXTS[name])
    (tmp_path / "other.txt").write_bytes(data)
    assert load(tmp_path / "other.txt") == clean
    reader = LogReader(Trickle(data))
    assert caught_up(reader) + reader.finish() == clean
    assert reader.progress is None


@pytest.mark.parametrize("name", LINES)
def test_a_cut_last_line_changes_nothing(tmp_path, name):
    assert loaded(tmp_path, LINES[name] + '{"type": {"a": 1}') == loaded(tmp_path, LINES[name])


def test_records_may_be_indented_or_in_an_array(tmp_path):
    clean = loaded(tmp_path, CLAUDE)
    assert loaded(tmp_path, "\n".join(json.dumps(record, indent=2) for record in CLAUDE)) == clean
    assert loaded(tmp_path, json.dumps(CLAUDE)) == clean
    assert loaded(tmp_path, lines(CLAUDE).replace("\n", ",\n")) == clean


@pytest.mark.parametrize("number", ["20.0", '"20"'])
def test_a_whole_number_may_be_spelled_another_way(tmp_path, number):
    text = lines(CLAUDE).replace('"totalLines": 20', f'"totalLines": {number}')
    assert loaded(tmp_path, text) == loaded(tmp_path, CLAUDE)


def test_unknown_records_and_damaged_lines_are_counted_once(tmp_path):
    text = '{"type": "us\n' + lines([CLAUDE[0], {"type": "novel"}, [1], *CLAUDE[1:]])
    *events, notice = loaded(tmp_path, text)
    assert events == loaded(tmp_path, CLAUDE)
    assert notice.text == "Skipped 2 unknown records and 1 damaged line."


def test_a_cut_or_damaged_document_keeps_its_whole_messages(tmp_path):
    cut = loaded(tmp_path, DOCUMENTS["array"][:-9])
    assert (len(statuses(cut)), texts(Noticed, cut)) == (2, ["Skipped 1 damaged line."])
    damaged = loaded(tmp_path, DOCUMENTS["request"].replace('"Sorry."', "Sorry"))
    assert (len(texts(PromptSent, damaged)), len(texts(Noticed, damaged))) == (2, 1)


def test_half_a_surrogate_pair_becomes_text_that_can_be_written(tmp_path):
    text = json.dumps([{"role": "user", "content": "a\ud83d 🙂"}])
    assert texts(PromptSent, loaded(tmp_path, text)) == ["a\ufffd 🙂"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b"\xef\xbb\xbf \n\n", "it is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        (b"hi", "no JSON records"),
        (b"[INFO] started\n" * 5000, "no JSON records"),
        (b'{"name": "shop", "type": "module"}', "JSON, but no conversation"),
        (b'[{"id": 1}]', "JSON, but no conversation"),
        (b"[" * 100_000, "200 levels"),
        (b'{"a":' * 300 + b"1" + b"}" * 300, "200 levels"),
        (b"\x1f\x8b" + b"junk" * 9, "compression is damaged"),
        (b"\x28\xb5\x2f\xfd" + b"junk" * 9, "zstd" if sys.version_info < (3, 14) else "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_log_is_refused_by_name_and_cause(tmp_path, data, cause):
    (tmp_path / "file").write_bytes(data)
    assert cause in refusal(tmp_path / "file")


def test_a_missing_file_a_folder_and_a_huge_file_are_refused(tmp_path):
    assert "no such file" in refusal(tmp_path / "none")
    assert "it is a folder" in refusal(tmp_path)
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", json_records.MAX_BYTES + 1)
    assert "limit of 1 GB" in refusal(tmp_path / "huge")


def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(record_source, "MAX_BYTES", 10**6)
    (tmp_path / "log").write_bytes(gzip.compress(lines(CLAUDE).encode() + b"\n" * 10**7))
    assert "larger than the limit" in refusal(tmp_path / "log")


def test_an_endless_line_is_refused_after_what_came_before_it(monkeypatch):
    monkeypatch.setattr(json_records, "MAX_RECORD_CHARS", 10**6)
    stream = io.BytesIO(lines(CLAUDE).encode() + b"x" * 10**7)
    reader = LogReader(stream, "the pipe")
    assert statuses(reader.read())
    with pytest.raises(BadLog, match=r"the pipe.*longer than"):
        caught_up(reader)
    assert stream.tell() < 2 * 10**6


def test_following_a_file_that_is_no_log_is_refused_too(tmp_path):
    (tmp_path / "notes").write_text("buy milk\n")
    with pytest.raises(BadLog):
        caught_up(LogReader(tmp_path / "notes"))


@pytest.mark.parametrize("form", [lines, json.dumps])
def test_a_large_log_comes_in_pieces(tmp_path, form):
    (tmp_path / "log").write_text(form([user(f"{n} " + "x" * 1000) for n in range(2000)]))
    reader = LogReader(tmp_path / "log")
    assert 100 < len(texts(PromptSent, reader.read())) < 300
    assert (reader.agent, reader.is_at_end, round(reader.progress, 1)) == (
        "Claude Code",
        False,
        0.1,
    )
    caught_up(reader)
    assert reader.progress == 1


@pytest.mark.parametrize("name", LINES)
def test_following_gives_the_same_events_as_loading(tmp_path, name):
    path, data, events = tmp_path / "log", LINES[name].encode(), []
    path.touch()
    reader = LogReader(path)
    for start in range(0, len(data), 37):
        events += caught_up(reader)
        with path.open("ab") as file:
            file.write(data[start : start + 37])
    assert events + caught_up(reader) + reader.finish() == load(path)
    assert path.read_bytes() == data


@pytest.mark.parametrize(
    "form",
    [
        lambda n: json.dumps({**GEMINI_START, "lastUpdated": n, "messages": GEMINI_MESSAGES[:n]}),
        lambda n: json.dumps(MESSAGES[: n + 2]),
        lambda n: "\n" * n + lines(MESSAGES[: n + 2]),
    ],
)
def test_following_a_rewritten_file_repeats_nothing(tmp_path, form):
    path, events = tmp_path / "log", []
    reader = LogReader(path)
    for text in (form(1), "", form(2)[:150], form(2), form(3)):
        path.write_text(text)
        events += caught_up(reader)
    events += reader.finish()
    shown = PromptSent | ResponseFinished | Noticed
    assert (texts(shown, events), statuses(events)) == (
        texts(shown, load(path)),
        statuses(load(path)),
    )


def test_following_picks_up_what_a_subagent_adds(tmp_path):
    child = tmp_path / "log/subagents/agent-a.jsonl"
    child.parent.mkdir(parents=True)
    child.write_text(lines([user("Check it")]))
    (tmp_path / "log.jsonl").write_text(lines(CLAUDE[-1:]))
    reader = LogReader(tmp_path / "log.jsonl")
    events = caught_up(reader)
    child.write_text(lines([user("Check it"), CLAUDE[3]]))
    assert statuses(events + caught_up(reader)) == {"open": "running", "read": "running"}


def test_reading_needs_neither_the_sdk_nor_the_interface():
    code = (
        "import sys; from agentrepl.store.importers import discovery, reader; print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"anthropic", "prompt_toolkit"} & set(modules)
