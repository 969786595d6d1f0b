import os
import re
import signal
import subprocess
import sys

import pytest

from agentrepl.core.calls import FileChange, Hunk
from agentrepl.ui.plain.rows import spoken
from agentrepl.view.formatters.changes import side_effect_summary
from tests.support.mock_api import Cut, HttpError, Reply, Text, Use
from tests.support.previews import previews_work  # noqa: F401
from tests.support.pty import COMMAND


@pytest.fixture
def start(api, tmp_path):
    def run(*arguments, **streams):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        environment = {**os.environ, **api.environment}
        command = [COMMAND, "--plain", *arguments]
        return subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes)

    return run


def untimed(out):
    """Without what depends on the machine's speed, and the policy's notes."""
    out = re.sub(r"in \S+, (attempt 2) .*|, \d+\.\ds(?=$|, \$)", r"\1", out, flags=re.M)
    return [line for line in out.splitlines() if not re.search(r"^note: |, running$", line)]


def test_checks_and_the_status_are_said_with_the_numbers_of_their_calls(start, api, tmp_path):
    (tmp_path / "run").write_text("echo 'FAILED t.py::test_a - no\n1 failed in 0.01s'")
    api.add(Reply(Use("bash", {"command": "sh run", "description": "Look"})), Reply("Done."))
    said = untimed(start("--allow", "bash(sh run)").communicate("go\n/status\n")[0])
    assert said[3:6] == [
        "call 1: Run Command sh run, succeeded, 1 failed, exit 0",
        "  Look",
        "  t.py  test_a  no  new",
    ]
    assert "  pytest: 1 failed, $ sh run, call 1" in said


def test_each_line_waits_for_its_turn_and_answers_when_asked(start, api, tmp_path):
    (tmp_path / "a.py").write_text("n = 1\n")
    edit = Use("edit", {"file_path": "a.py", "old_string": "1", "new_string": "2"})
    api.add(
        Reply(Use("read", {"file_path": "a.py"}), edit),
        Reply(Text("First try.\nAnd", Cut())),
        Reply("**Second** try."),
        Reply("Bye."),
    )
    process = start()
    out, err = process.communicate("fix it\r\n\n/show 1\ny\n/show 3\n/shw\nthanks")
    assert (process.returncode, err) == (0, "")
    assert untimed(out) == [
        "agentrepl. /help lists the commands.",
        "Ready.",
        "you: fix it",
        "call 1: Read File a.py, succeeded, 1 line",
        "call 2 needs permission: Edit File, low risk",
        "  a.py  1 added, 1 removed",
        "  removed 1: n = 1",
        "  added 1: n = 2",
        "warning: not in a git repository: a.py",
        "fine: stays inside the workspace",
        "Allow call 2? (y/n), r: reason to refuse, a: always: edit(/a.py), A: save for the project",
        "call 1: Read File a.py, succeeded, 1 line",
        "  1: n = 1",
        "  allowed: reads only",
        "end of call 1",
        "call 2: Edit File a.py, succeeded, 1 added, 1 removed",
        "assistant: First try.",
        "notice: That response broke off and is discarded. Disregard it.",
        "retrying attempt 2",
        "assistant: Second try.",
        "summary: 1 file, 1 added, 1 removed, $0.03",
        "Ready.",
        "error: There is no call 3. Type /show and a number from 1 to 2.",
        "error: No command /shw. Did you mean /show?",
        "you: thanks",
        "assistant: Bye.",
        "Ready.",
    ]
    assert (tmp_path / "a.py").read_text() == "n = 2\n"


def test_a_yes_meant_for_a_later_prompt_does_not_answer_an_earlier_one(start, api, tmp_path):
    calls = [Use("bash", {"command": f"touch {name}"}) for name in "abc"]
    api.add(*map(Reply, calls))
    (tmp_path / "script").write_text("first\nsecond\ny\n")
    with open(tmp_path / "script") as script:
        out, _ = start(stdin=script).communicate()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "script"]
    assert re.search(r"Allow call 1\? \(y/n\).*\nRefused: the next line is not an answer", out)
    assert re.search(r"Allow call 3\? \(y/n\).*\nRefused: the input ended", out)


def test_the_other_choices_are_answered_on_lines_too(start, api, tmp_path):
    calls = [Use("bash", {"command": f"touch {name}"}) for name in ("a", "b", "c", "c d")]
    api.add(*map(Reply, calls), Reply("Done."))
    out, _ = start().communicate(
        "go\nr\nnot that\ne\ntouch e\ny\na\nbash(touch c *)\n/permissions\n"
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c", "d", "e"]
    assert "not that" in str(api.requests[1]["messages"][-1])
    assert "allow   bash(touch c *)" in out


def test_a_failed_turn_hands_its_prompt_back_and_fails_the_run(start, api):
    api.add(HttpError(401))
    process = start("hello", stdin=subprocess.DEVNULL)
    out, _ = process.communicate()
    assert process.returncode == 1
    assert re.search(r"^error: .*\nnot sent: hello\n/retry sends it again", out, re.M)


def test_a_closed_pipe_is_quiet(start):
    with start() as process:
        assert process.stdout.readline()
        process.stdout.close()
        _, err = process.communicate("/help\n")
    assert (process.returncode, err) == (0, "")


def test_a_reader_that_stalls_does_not_stop_a_signal(start, api):
    api.add(Reply(Text("many words\n" * 50_000, delta_size=600_000)))
    with start("go") as process:
        assert any(line.startswith("assistant") for line in process.stdout)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 143


def test_the_screen_library_is_never_loaded():
    code = "import sys, agentrepl.ui.plain.run; sys.exit('prompt_toolkit' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.usefixtures("previews_work")
def test_a_preview_and_several_edits_are_asked_about_in_lines(start, api, tmp_path):
    writes = (Use("write", {"file_path": name, "content": "1\n"}) for name in "ab")
    api.add(Reply(*writes), Reply(Use("bash", {"command": "rm b"})), Reply("Done."))
    out = start().communicate("go\nh\nn\ny\np\nn\n")[0]
    assert "Allow calls 1, 2? (y/n), y: allow all" in out
    assert "preview: exit 0, would delete 1 file, 0 added, 1 removed; nothing has been" in out
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


def test_counts_are_set_off_from_the_words_before_them():
    assert spoken(side_effect_summary([FileChange("a", (Hunk(1, 1, ("-a", "+b")),))])) == (
        "changed 1 file, 1 added, 1 removed"
    )
