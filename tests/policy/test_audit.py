import hashlib
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core.decision import Mode, Risk, Verdict
from agentrepl.policy.audit import AuditEntry, AuditLog, AuditOutcome, DecidedBy, describe

KEY = "sk-ant-" + "aB3d" * 10
ENTRY = AuditEntry(
    time=1767225600.25,
    conversation="c1",
    workspace="/app",
    call_id="toolu_1",
    tool="bash",
    arguments={"command": "pytest -q"},
    verdict=Verdict.ALLOW,
    risk=Risk.MEDIUM,
    reason="runs pytest",
    rule="bash(pytest *)",
    mode=Mode.ASK,
    decided_by=DecidedBy.RULE,
    outcome=AuditOutcome.ALLOWED,
    sandboxed=False,
)
VERSION_1 = (
    '{"version": 1, "time": "2026-01-01T00:00:00.250+00:00", "conversation": "c1", '
    '"workspace": "/app", "call_id": "toolu_1", "tool": "bash", '
    '"arguments": {"command": "pytest -q"}, "verdict": "allow", "risk": "medium", '
    '"reason": "runs pytest", "rule": "bash(pytest *)", "mode": "ask", "decided_by": "rule", '
    '"outcome": "allowed", "sandboxed": false}\n'
)


@pytest.fixture
def log(tmp_path):
    return AuditLog(tmp_path / "audit.jsonl")


def test_version_1_is_written_read_and_documented(log):
    log.record(ENTRY)
    assert log.path.read_text() == VERSION_1
    assert log.recent(5) == [ENTRY]
    assert VERSION_1 in (Path(__file__).parents[2] / "docs/formats.md").read_text()


def test_the_log_appears_at_the_first_record_for_its_owner_alone():
    log, home = AuditLog(), Path.home()
    assert (log.recent(5), os.listdir(home)) == ([], [])
    log.record(ENTRY)
    assert log.path == home / ".local/state/agentrepl/audit.jsonl"
    assert [path.stat().st_mode & 0o777 for path in (log.path, log.path.parent)] == [0o600, 0o700]
    log.path.chmod(0o644)
    log.record(ENTRY)
    assert log.path.stat().st_mode & 0o777 == 0o600


def test_instances_share_a_log_and_each_finds_its_last_entries(log):
    def fill(name):
        for number in range(60):
            arguments = {"content": "x" * 7000}
            entry = evolve(ENTRY, conversation=name, call_id=str(number), arguments=arguments)
            AuditLog(log.path).record(entry)

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, "abc"))
    assert len(log.recent(999)) == len(log.path.read_text().splitlines()) == 180
    last = log.recent(2, conversation="b")
    assert [(entry.conversation, entry.call_id) for entry in last] == [("b", "58"), ("b", "59")]


@pytest.mark.parametrize(
    "damage",
    [
        VERSION_1[:50].encode(),
        b"\0" * 99,
        b"\xff\n[]\n3\n\n" + b"[" * 9999,
        VERSION_1.replace('"version": 1', '"version": 2').encode(),
        VERSION_1.replace('"allowed"', '"pondered"').encode(),
        VERSION_1.replace('"bash"', "7").encode(),
    ],
    ids=["torn", "nuls", "junk", "newer", "unknown word", "wrong type"],
)
def test_a_bad_line_costs_no_other(log, damage):
    log.path.write_bytes(VERSION_1.encode() + damage)
    log.record(ENTRY)
    assert log.recent(9) == [ENTRY, ENTRY]


TEXT = st.text(st.characters() | st.sampled_from("\ud800\udcff\n\u2028\x1b"))
VALUE = st.recursive(
    TEXT | st.floats() | st.none() | st.binary(),
    lambda v: st.lists(v) | st.dictionaries(TEXT, v),
    max_leaves=8,
)


@given(st.dictionaries(TEXT, VALUE, max_size=3), TEXT)
def test_any_arguments_make_one_line_of_strict_json_that_is_safe_to_show(log, arguments, text):
    log.path.unlink(missing_ok=True)
    log.record(evolve(ENTRY, arguments=arguments, reason=text, tool=text))
    line, rest = log.path.read_bytes().decode().split("\n")
    assert (json.loads(line, parse_constant=pytest.fail)["version"], rest) == (1, "")
    assert [line.isprintable() for line in describe(log.recent(1))] == [True, True]


def test_huge_arguments_are_cut_with_their_size_and_digest(log):
    content = "é" * 100_000
    log.record(evolve(ENTRY, arguments={"file_path": "a", "content": content}))
    log.record(evolve(ENTRY, arguments={"edits": ["x"] * 100_000}))
    long, many = (entry.arguments for entry in log.recent(2))
    digest = hashlib.sha256(content.encode()).hexdigest()
    cut = {"cut": "é" * 8000, "bytes": 200_000, "sha256": digest}
    assert long == {"file_path": "a", "content": cut}
    assert many["cut"].startswith('{"edits": ["x", ') and len(many["cut"]) == 8000


def test_secrets_are_masked_everywhere_even_across_a_cut(log):
    arguments = {"command": f"run {KEY}", "content": "x " * 3990 + KEY + " x" * 9000}
    log.record(evolve(ENTRY, arguments=arguments, reason=f"runs {KEY}", rule=f"bash({KEY})"))
    assert "sk-ant" not in log.path.read_text()
    assert log.recent(1)[0].arguments["command"] == "run [masked]"


def test_a_log_that_cannot_be_used_raises(tmp_path):
    with pytest.raises(IsADirectoryError):
        AuditLog(tmp_path).record(ENTRY)
    with pytest.raises(IsADirectoryError):
        AuditLog(tmp_path).recent(1)


def test_entries_are_described_with_who_decided_and_why():
    refused = evolve(
        ENTRY,
        arguments={"command": "a\nb"},
        decided_by=DecidedBy.USER,
        outcome=AuditOutcome.REFUSED,
    )
    confined = evolve(ENTRY, mode=Mode.AUTO, decided_by=DecidedBy.MODE, sandboxed=True)
    lines = describe([ENTRY, refused, confined])
    assert [re.sub(r"^\w+ \d\d \d\d:\d\d:00", "WHEN", line) for line in lines] == [
        "WHEN  allowed    bash pytest -q",
        "  by the rule bash(pytest *): runs pytest",
        "WHEN  refused    bash a ⏎ b",
        "  by you: runs pytest",
        "WHEN  allowed    bash pytest -q",
        "  by auto mode, sandboxed: runs pytest",
    ]
