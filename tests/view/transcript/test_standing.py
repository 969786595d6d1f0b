"""Which runs of a check still count, and what the status and a turn's summary say of them."""

import pytest

from agentrepl.core import events
from agentrepl.core.blocks import ToolUseBlock
from agentrepl.core.calls import Check, CheckFailure, Facts, FileChange, Result, Status
from agentrepl.view.rows.status_report import status_report
from agentrepl.view.text.fragments import plain
from agentrepl.view.transcript.transcript import Transcript

FAILING = Check("pytest", passed=9, failed=1, failures=(CheckFailure("a.py", 1, "test_a"),))


def after(*commands):
    """Each command comes with the facts of its result. They take ten seconds in all."""
    transcript = Transcript(lambda _: False)
    transcript.apply(events.PromptSent("go", time=100))
    for number, (command, facts) in enumerate(commands):
        block = ToolUseBlock.of(str(number), "bash", {"command": command})
        transcript.apply(events.ResponseFinished(f"r{number}", (block,), time=100))
        transcript.apply(events.CallFinished(block.id, Result.succeeded("", facts), time=110))
    transcript.apply(events.TurnEnded(events.Outcome.DONE, time=9000))
    return transcript


def report(transcript):
    return [plain(line.words) for line in status_report(transcript, str)]


@pytest.mark.parametrize(
    ("first", "second", "passed", "is_fixed"),
    [
        ("pytest -q 2>&1 | tail -30", "pytest", 10, True),
        ("pytest", "pytest --lf", 1, True),
        ("pytest", "pytest -n 4 tests", 10, True),
        ("pytest tests/a.py::test_a", "python -m pytest tests", 3, True),
        ("pytest", "make test", 10, True),
        ("pytest", "make quick", 3, False),
        ("pytest", "pytest tests/b.py", 3, False),
        ("pytest", "pytest -kother", 3, False),
        ("pytest -x", "pytest tests/b.py", 30, False),
        ("pytest tests/a.py", "pytest tests/b.py", 30, False),
        ("cd api && pytest", "cd web && pytest", 30, False),
    ],
)
def test_only_a_run_that_covers_a_failure_clears_it(first, second, passed, is_fixed):
    passing = Facts(checks=(Check("pytest", passed=passed),))
    runs = [(first, Facts(checks=(FAILING,))), (second, passing)]
    outcome = f"{passed} passed" if is_fixed else "1 failing"
    assert after(*runs).items[-1].text == f"pytest: {outcome} · 10.0s"
    mark = "new" if is_fixed else "failed before"
    assert f"a.py:1  test_a  {mark}" in report(after(*runs, runs[0]))


def test_silence_behind_a_pipe_is_no_pass_in_another_agents_log():
    failed = "tsc", Facts(checks=(Check("tsc", failed=2, is_static=True),))
    assert after(failed, ("tsc | tail", Facts())).items[-1].text.startswith("tsc: 2 errors")
    assert after(failed, ("tsc", Facts())).items[-1].text.startswith("tsc: no errors")
    no_code = "tsc", Facts(unreported="exit code")
    assert after(failed, no_code).items[-1].text.startswith("tsc: 2 errors")


def test_a_job_is_listed_until_it_ends_and_what_undo_lacks_stays():
    job = Facts(job_id="job1", job_running=True, awaits_job=True)
    transcript = after(("serve", job), ("pytest", Facts(checks=(FAILING,), uncovered="big.db")))
    assert "1 job running" in transcript.items[-1].text
    assert "job1  $ serve" in report(transcript)
    transcript.apply(events.CallAmended("0", Result(Status.FAILED, "", error="crashed")))
    assert report(transcript)[-6:] == [
        "Other failures not fixed",
        "$ serve  crashed",
        "Jobs running: none",
        "Open todos: none",
        "Cannot be undone",
        "$ pytest  big.db",
    ]


def test_a_summary_does_not_say_undone_when_an_undo_left_every_file_alone():
    others = (FileChange("b", is_uncertain=True),)
    transcript = after(("edit", Facts(changes=(FileChange("a"),))), ("slow", Facts(changes=others)))
    transcript.apply(events.FilesRestored("undo", ("1",), (), left=(("1", "b"),)))
    assert transcript.items[-1].text == "1 file · 10.0s"
