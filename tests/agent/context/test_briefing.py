"""What the model is told without asking, and what it is not told twice."""

import pytest

from agentrepl.core.decision import Mode
from agentrepl.core.events import ModelTold, Noticed, Outcome, ResultsLeftOut, TurnEnded
from agentrepl.core.session import ShellCommand
from agentrepl.model.scripted import Reply, ScriptedModel, Use
from agentrepl.policy.permissions import Origin, Permissions, RuleEntry
from tests.support.agent_rig import Rig, User

READ = Use("read", {"file_path": "a.py"})
TEXT = "".join(f"v{n} = {n}\n" for n in range(40))


def edit(old, new, name="a.py"):
    return Use("edit", {"file_path": name, "old_string": old, "new_string": new})


def steps(*calls):
    return [*(Reply(calls=(call,)) for call in calls), Reply("Done.")]


@pytest.fixture
def start(tmp_path):
    (tmp_path / "a.py").write_text(TEXT)

    def start(*replies, mode=Mode.BYPASS, **more):
        return Rig(ScriptedModel(replies), tmp_path, mode=mode, **more)

    return start


async def test_a_repeated_read_is_one_line_only_while_the_first_is_in_context(start, tmp_path):
    (tmp_path / "copy.py").write_text(TEXT)
    copy, task = (
        Use("read", {"file_path": "copy.py"}),
        Use("task", {"description": "d", "prompt": "p"}),
    )
    replies = [*steps(READ, READ, copy), Reply(calls=(task,)), *steps(READ), Reply("Done.")]
    async with start(*replies, *steps(READ, READ), Reply("Summary."), *steps(READ)) as rig:
        await rig.ask()
        first, again, other = rig.results
        assert (again.text, again.shown) == ("[Unchanged since you read these lines above.]", TEXT)
        assert other.text == first.text
        await rig.ask()
        assert rig.results[-1].text == first.text  # the subagent's
        rig.agent._conversation.emit(ResultsLeftOut((again.refers_to,)))
        await rig.ask()
        assert [each.text for each in rig.results[-2:]] == [first.text, again.text]
        rig.agent.context.compact("")
        await rig.idle()
        await rig.ask()
        assert rig.results[-1].text == first.text


async def test_a_miss_quotes_no_secret_even_before_anything_was_approved(start, tmp_path):
    secret = "sk-9f8e7d6c5b4a39281706f5e4"
    (tmp_path / ".env").write_text(f"API_KEY={secret}\n")
    (tmp_path / "a.py").write_text(f"name = 1\nkey = '{secret}'\n")
    calls = edit("name = 1\nkey = ''", "x"), edit("API_KEY=x", "y", ".env")
    async with start(*steps(*calls), mode=Mode.ASK, user=User()) as rig:
        await rig.ask()
    quoted, refused = rig.results
    assert "2\tkey = '[withheld:" in quoted.text and refused.error == "not read yet"


def bash(command, **more):
    return Use("bash", {"command": command, **more})


def todos(status):
    return Use("todo_write", {"todos": [{"content": "Fix it", "status": status}]})


def notes(rig, start):
    return [each.text for each in rig.of(ModelTold) if each.text.startswith(start)]


async def test_a_command_ends_with_the_files_that_it_changed_for_the_model_alone(start, tmp_path):
    (tmp_path / "old.py").write_text("x\n")
    change = bash("echo hi; echo z >> a.py; rm old.py; seq 3 > new.py; exit 3")
    async with start(*steps(READ, change, bash("touch f{1..25}"), bash("true"))) as rig:
        await rig.ask()
        rig.agent.submit(ShellCommand("echo z >> new.py"))
        await rig.idle()
    _, changed, many, none = rig.results
    assert changed.shown == "hi\n"
    assert changed.text.endswith(
        "3]\n[3 files changed: a.py +1 -0, new.py created +3 -0, old.py deleted]"
    )
    assert "[25 files changed: " in many.text and many.text.endswith(", 5 not listed]")
    assert none.text == "(no output)"
    assert "[1 file changed: new.py +1 -0]" in notes(rig, "[The user ran")[0]
    assert not notes(rig, "[Changed")


async def test_the_note_on_a_jobs_end_names_what_it_changed(start, tmp_path, monkeypatch):
    monkeypatch.setattr("agentrepl.agent.calls.jobs._CHANGES_SECONDS", 30)
    (tmp_path / ".git").mkdir()
    job = bash("until [ -e .git/go ]; do sleep 0.02; done; echo z >> a.py", run_in_background=True)
    async with start(*steps(job), Reply("It ended.")) as rig:
        await rig.ask()
        (tmp_path / ".git/go").touch()
        await rig.see(TurnEnded, 2)
    assert "[1 file changed: a.py +1 -0" in notes(rig, "[The background")[0]


async def test_a_command_names_no_file_that_a_rule_hides(start, tmp_path):
    (tmp_path / "make.sh").write_text("echo 1 > hidden.txt; echo 1 > open.txt")
    rules = Permissions([RuleEntry("deny", "read(hidden.txt)", Origin.CONVERSATION)])
    async with start(*steps(bash("sh make.sh")), permissions=rules) as rig:
        await rig.ask()
    assert rig.results[0].text.endswith("changed: open.txt created +1 -0, 1 not listed]")


async def test_the_model_is_told_once_of_each_change_by_the_user_to_a_file_it_saw(start, tmp_path):
    path, done = tmp_path / "a.py", Reply("Done.")
    async with start(*steps(READ, edit("v1 =", "w1 =")), done, done, *steps(READ), done) as rig:
        await rig.ask()
        path.write_text(path.read_text())
        (tmp_path / "unread.py").write_text("x")
        await rig.ask()
        assert not notes(rig, "[Changed")
        path.write_text(TEXT)
        await rig.ask()
        await rig.ask()
        path.unlink()
        await rig.ask()
    changed, deleted = notes(rig, "[Changed")
    assert ": a.py. Keep" in changed and ": a.py (deleted). Keep" in deleted


PYTEST = "sh pytest"
CHECK, EDIT = bash(PYTEST), edit("v1 =", "w1 =")


@pytest.fixture
def remind(start, tmp_path):
    (tmp_path / "pytest").write_text("echo '===== 3 passed in 0.01s ====='")
    return lambda *replies, **more: start(*replies, reminds_of_loose_ends=True, **more)


async def test_loose_ends_are_told_once_and_not_again_for_the_next_prompt(remind):
    replies = *steps(todos("in_progress"), CHECK, EDIT), Reply("It stays so."), Reply("Hello.")
    async with remind(*replies) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
        assert (await rig.ask()).outcome is Outcome.DONE
    [note] = notes(rig, "[Before")
    assert "- Edited since the last check ran: a.py\n- Open todos: Fix it\n" in note
    said = "Reminded the model: 1 file edited since the last check; 1 open todo."
    assert [each.text for each in rig.of(Noticed)] == [said]


@pytest.mark.parametrize(
    "calls",
    [
        (EDIT,),
        (CHECK, EDIT, CHECK),
        (CHECK, edit("", "Words.", "README.md")),
        (CHECK, edit("", "x = 1", "scratch.py"), bash("rm scratch.py")),
        (todos("pending"), todos("completed")),
    ],
)
async def test_finished_work_brings_no_reminder(remind, calls):
    async with remind(*steps(*calls)) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert not notes(rig, "[Before")


@pytest.mark.parametrize("why", ["question", "plan", "limit", "job"])
async def test_a_model_that_cannot_go_on_is_not_sent_back(remind, why):
    calls = todos("pending"), *[bash("sleep 60", run_in_background=True)] * (why == "job")
    replies = Reply(calls=calls), Reply("**Which one?**" if why == "question" else "Done.")
    async with remind(*replies, mode=Mode.PLAN if why == "plan" else Mode.BYPASS) as rig:
        rig.agent.budget.limit(3 if why == "limit" else None, None)
        assert (await rig.ask()).outcome is Outcome.DONE
    assert not notes(rig, "[Before")


async def test_a_job_checks_what_was_edited_before_it_began_and_its_failure_is_told(
    remind, tmp_path
):
    job = bash(
        f"until [ -e .git/go ]; do sleep 0.02; done; {PYTEST}; false", run_in_background=True
    )
    (tmp_path / ".git").mkdir()
    first = steps(EDIT, job, edit("", "x = 1", "later.py"))
    async with remind(*first, *steps(READ), Reply("It failed.")) as rig:
        await rig.ask()
        (tmp_path / ".git/go").touch()
        await rig.see(TurnEnded, 2)
    [note] = notes(rig, "[Before")
    assert "last check ran: later.py\n" in note and "failed and was not run again: until" in note
