"""`agentrepl view`, through the installed command in a real terminal."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from agentrepl.core.events import PromptSent
from agentrepl.store.log import Log
from tests.support.pty import COMMAND, in_terminal
from tests.support.screen import ENTER, ESC
from tests.support.stored import exchange, store


def record(role, content, name, folder="/project"):
    message = {"role": role, "content": content, "id": f"msg_{name}"}
    line = {"type": role, "uuid": name, "parentUuid": None, "sessionId": "s", "cwd": folder}
    return json.dumps({**line, "message": message}) + "\n"


def call(name, command, output, is_error=False):
    use = {"type": "tool_use", "id": name, "name": "Bash", "input": {"command": command}}
    result = {"type": "tool_result", "tool_use_id": name, "content": output, "is_error": is_error}
    return record("assistant", [use], name) + record("user", [result], f"{name}-result")


def log_text(prompt="fix the build", folder="/project"):
    calls = call("t1", "make", "Exit code 2\nno rule", True) + call("t2", "ls", "Makefile")
    return record("user", prompt, "u1", folder) + calls


def test_a_log_is_browsed_without_a_key_or_the_sdk_and_is_left_alone(tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_text(log_text())
    command = ("sh", "-c", f'PYTHONPROFILEIMPORTTIME=1 "{COMMAND}" view log.jsonl 2>imports')
    with in_terminal(folder=tmp_path, command=command) as user:
        user.see("$ ls")
        assert "❯" not in user.lines[-2]
        user.send("]e")
        user.see("▌ ✗ $ make")
        user.send("i", ESC)
        user.send(":stats", ENTER)
        user.see("No file was changed")
        assert user.lines[4].split() == ["bash", "2", "1", "-"]
        user.send("q")
        user.see("BROWSE")
        user.send("q")
        assert (user.exit_code(), user.is_restored) == (0, True)
    assert log.read_text() == log_text()
    assert " anthropic" not in (tmp_path / "imports").read_text()


def test_follow_shows_what_is_appended_once_its_line_is_whole(tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_text(log_text())
    more = call("t3", "later", "appended")
    with in_terminal("view", "--follow", str(log), folder=tmp_path) as user, log.open("a") as file:
        user.see("following")
        for piece in (more[:40], more[40:]):
            file.write(piece)
            file.flush()
        user.see("appended")
        assert user.text.count("$ later") == 1


def test_a_log_on_stdin_takes_its_keys_from_the_terminal(tmp_path):
    (tmp_path / "log").write_text(log_text())
    with in_terminal(
        folder=tmp_path, command=("sh", "-c", f'cat log | "{COMMAND}" view -')
    ) as user:
        user.see("$ ls")
        user.send("G")
        user.see("▌ ✓ $ ls")
        user.send("q")
        assert user.exit_code() == 0


def test_what_is_no_log_is_refused_by_name_before_the_screen_opens(tmp_path):
    (tmp_path / "notes.txt").write_text("buy milk\n")
    with in_terminal("view", "notes.txt", folder=tmp_path) as user:
        assert user.exit_code() == 2
        assert "notes.txt" in user.text
        assert b"\x1b[?1049h" not in user.written


def test_without_an_argument_it_offers_this_folders_conversations_first(tmp_path):
    projects = Path(os.environ["HOME"], ".claude/projects/any")
    projects.mkdir(parents=True)
    (projects / "here.jsonl").write_text(log_text("work done here", str(tmp_path)))
    (projects / "there.jsonl").write_text(log_text("work done elsewhere"))
    with in_terminal("view", folder=tmp_path) as user:
        user.see("no rule")
        assert "▌ work done here" in user.text
        user.send("elsew")
        user.see("1 of 2")
        user.send(ENTER)
        user.see("BROWSE")
        user.see("work done elsewhere")


def test_into_a_pipe_it_prints_the_log_as_lines(tmp_path):
    run = subprocess.run([COMMAND, "view", "-"], input=log_text(), capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert "you: fix the build" in run.stdout
    assert "no rule" in run.stdout


def test_follow_reads_along_with_a_conversation_of_ours_that_is_open(tmp_path):
    held = Log.resume(store(tmp_path, *exchange("first")).id)
    with in_terminal("view", held.id, "--follow", folder=tmp_path) as user:
        user.see("following")
        held.append(PromptSent("and another thing", seq=99))
        user.see("and another thing")
    held.close()


def test_an_export_waits_for_a_log_that_is_still_loading(tmp_path):
    calls = (call(f"c{n}", f"step {n}", "done") for n in range(5000))
    (tmp_path / "log").write_text(log_text() + "".join(calls))
    with in_terminal("view", "log", folder=tmp_path) as user:
        user.see("BROWSE")
        user.send(":export all.json", ENTER)
        user.see("Exported")
    assert '"c4999"' in (tmp_path / "all.json").read_text()


def test_the_help_gives_commands_as_they_are_typed_here(tmp_path):
    (tmp_path / "log").write_text(log_text())
    with in_terminal("view", "log", folder=tmp_path, size=(100, 70)) as user:
        user.see("$ ls")
        user.send("?")
        user.see(":stats")


def test_a_narrow_list_still_says_whose_log_it_is(tmp_path):
    project = Path.home() / ".claude/projects/p"
    project.mkdir(parents=True)
    (project / "a.jsonl").write_text(log_text())
    with in_terminal("view", folder=tmp_path, size=(80, 24)) as user:
        user.see("Claude Code ·")


def test_closing_the_window_at_the_picker_is_no_crash(tmp_path):
    projects = Path(os.environ["HOME"], ".claude/projects/any")
    projects.mkdir(parents=True)
    (projects / "one.jsonl").write_text(log_text())
    with in_terminal("view", folder=tmp_path) as user:
        user.see("no rule")
        user.hang_up()
        assert user.exit_code() == 129
    assert not list(Path(os.environ["HOME"]).rglob("errors.log"))


@pytest.mark.parametrize(
    ("arguments", "code", "words"), [("<&-", 0, "Which one"), ("log.jsonl >&-", 2, "terminal")]
)
def test_a_closed_stream_is_no_crash(tmp_path, arguments, code, words):
    store(tmp_path, *exchange("good morning"))
    (tmp_path / "log.jsonl").write_text(log_text())
    command = ["sh", "-c", f'"{COMMAND}" view {arguments}']
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (ended.returncode, words in ended.stdout + ended.stderr) == (code, True)
