import gzip
import hashlib
import json
import os
from pathlib import Path

import pytest

from agentrepl.store.importers.discovery import discover
from tests.store.importers.samples import CLAUDE, CODEX, GEMINI, GEMINI_MESSAGES, PI, lines, user


@pytest.fixture
def put(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    def put(name, data, modified=1):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data if isinstance(data, bytes) else lines(data).encode())
        os.utime(path, (modified, modified))

    return put


def test_this_folders_come_first_and_then_the_newest(put):
    header = {"sessionId": "g", "projectHash": hashlib.sha256(b"/shop").hexdigest()}
    document = json.dumps({**header, "messages": GEMINI_MESSAGES}, indent=2)
    put(".claude/projects/-shop/one.jsonl", CLAUDE, 1)
    put(".claude/projects/-far/two.jsonl", [user("Far\naway", cwd="/far")], 9)
    put(".codex/sessions/2026/03/01/rollout-a.jsonl", CODEX, 3)
    put(".gemini/tmp/0f/chats/session-a.json", document.encode(), 2)
    put(".pi/agent/sessions/--shop--/a.jsonl", PI, 4)
    assert [(x.agent, x.id, x.title, x.folder) for x in discover(Path("/shop"))] == [
        ("pi", "talk", "Mend the café", "/shop"),
        ("Codex", "thread", "Build the café", "/shop"),
        ("Gemini CLI", "g", "Tidy the café", "/shop"),
        ("Claude Code", "one", "Fix the till", "/shop"),
        ("Claude Code", "two", "Far away", "/far"),
    ]


def test_variables_move_the_places(put, tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "PI_CODING_AGENT_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "moved"))
    put("moved/projects/p/a.jsonl", CLAUDE)
    put("moved/archived_sessions/rollout-a.jsonl.gz", gzip.compress(lines(CODEX).encode()))
    put("moved/.gemini/tmp/shop/chats/session-a.jsonl", GEMINI)
    put("moved/.gemini/tmp/shop/.project_root", b"/shop\n")
    put("moved/sessions/p/a.jsonl", PI)
    assert [listing.folder for listing in discover(tmp_path)] == ["/shop"] * 4


def test_subagents_and_files_with_nothing_said_are_left_out(put, tmp_path):
    put(".claude/projects/p/agent-a.jsonl", CLAUDE)
    put(".claude/projects/p/talk/subagents/agent-b.jsonl", CLAUDE)
    put(".claude/projects/p/titles.jsonl", CLAUDE[:1])
    put(".claude/projects/p/empty.jsonl", b"")
    put(".claude/projects/p/binary.jsonl", b"\0" * 99)
    os.mkfifo(tmp_path / ".claude/projects/p/pipe.jsonl")
    spawned = {"type": "session_meta", "payload": {"id": "k", "parent_thread_id": "thread"}}
    put(".codex/sessions/rollout-k.jsonl", [spawned, *CODEX[1:]])
    assert discover(tmp_path) == []


def test_a_name_given_late_in_a_long_log_is_its_title(put, tmp_path):
    named = [
        {"type": "custom-title", "customTitle": "Mine"},
        {"type": "ai-title", "aiTitle": "Its"},
    ]
    put(".claude/projects/p/a.jsonl", [user("Hi"), user("x" * 2**21), *named])
    assert [listing.title for listing in discover(tmp_path)] == ["Mine"]
