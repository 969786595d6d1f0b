"""The demo, through the real agent and tools."""

import asyncio
import os
from contextlib import asynccontextmanager

import pytest

from agentrepl.agent.services import AgentSpec
from agentrepl.agent.session import LocalSession
from agentrepl.cli.demo.project import BILL, BUG, EXAMPLES_COMMAND, FIX, scratch_project
from agentrepl.cli.demo.story import OPENING_PROMPT, demo_model, next_reply
from agentrepl.core.approval import Answer
from agentrepl.core.calls import Status
from agentrepl.core.decision import Mode
from agentrepl.core.events import CallFinished, ResponseFinished, TurnEnded
from agentrepl.core.fs.workspace import Workspace
from agentrepl.model.scripted import ScriptedModel
from agentrepl.tools.registry import BUILT_IN_TOOLS
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.formatters.view import Fold
from agentrepl.view.text.fragments import plain
from agentrepl.view.transcript.items import Row
from agentrepl.view.transcript.transcript import Transcript


class User:
    """Allows every request but the `refuse`th, and presses Ctrl-C at the `stop`th event."""

    def __init__(self, root, refuse=None, stop=None):
        self.bill, self.readme = root / BILL, root / "README.md"
        self.asked, self.events = [], []
        self.while_deciding = lambda request: None
        self._refuse, self.stop = refuse, stop

    async def confirm(self, request):
        self.asked.append(request.call.name)
        self.while_deciding(request)
        return Answer(len(self.asked) != self._refuse)

    def see(self, event):
        if event.is_durable:
            self.events.append(event)
            if len(self.events) == self.stop:
                self.agent.interrupt()

    async def say(self, prompt):
        """The model's words in the turn that the prompt starts."""
        start = len(self.events)
        self.agent.submit(prompt)
        await self.agent.wait()
        turn = self.events[start:]
        assert not any(event.error for event in turn if isinstance(event, TurnEnded))
        return "\n".join(event.text for event in turn if isinstance(event, ResponseFinished))


@asynccontextmanager
async def demo(model=None, **choices):
    with scratch_project() as root:
        user = User(root, **choices)
        spec = AgentSpec(
            model=model or ScriptedModel(next_reply),
            workspace=Workspace(root),
            tools=BUILT_IN_TOOLS,
            mode=Mode.ASK,
        )
        async with LocalSession(spec, user, user.see) as user.agent:
            yield user


async def test_allowing_everything_fixes_the_bug_and_teaches_the_keys():
    async with demo() as user:
        answer = await user.say(OPENING_PROMPT)
        assert FIX in user.bill.read_text()
        assert "Ada pays $33.34" in user.readme.read_text()
        assert not list(user.readme.parent.rglob("__pycache__"))
    assert user.asked == ["bash", "edit", "bash", "bash"]
    assert "`9999 != 10000`" in answer and "all 5 tests pass" in answer
    assert all(f"`{key}`" in answer for key in ["Esc", "Enter", "]e", *"jki?o/y"])

    transcript = Transcript(lambda name: Registry().fold(name) is Fold.LINE)
    for event in user.events:
        transcript.apply(event)
    rows = [item for item in transcript.items if isinstance(item, Row)]
    assert [
        (row.call.name, row.call.status is Status.SUCCEEDED, plain(view.summary), bool(row.stack))
        for row in rows
        if (view := Registry().view(row.call))
    ] == [
        ("todo_write", True, "0 of 3 done", False),
        ("glob", True, "6 files", True),
        ("grep", True, "7 matches in 3 files", True),
        ("read", True, "14 lines", True),
        ("read", True, "23 lines", True),
        ("read", False, "", True),
        ("todo_write", True, "1 of 3 done", False),
        ("bash", False, "1 failed · 4 passed", False),
        ("todo_write", True, "2 of 3 done", False),
        ("edit", True, "+2 −2", False),
        ("bash", True, "exit 0 · changed 1 file +2 −2", False),
        ("bash", True, "5 passed", False),
        ("todo_write", True, "3 of 3 done", False),
    ]
    assert transcript.items[-1].text.startswith("2 files +4 −4 · unittest: 5 passed")


@pytest.mark.parametrize(
    ("refuse", "words", "code"),
    [
        (1, ["never ran", "haven't tested", "divmod"], BUG),
        (2, ["haven't changed", "by hand", "divmod"], BUG),
        (3, ["never ran", "untested"], FIX),
        (4, ["never ran", "untested"], FIX),
    ],
)
async def test_a_refusal_changes_what_follows_until_the_user_says_go_on(refuse, words, code):
    async with demo(refuse=refuse) as user:
        await user.say(OPENING_PROMPT)
        answer = await user.say("why did you want that?")
        assert all(word in answer for word in [*words, "scripted"])
        assert "only a script" in await user.say("no, don't go on")
        assert "pass" not in answer
        assert len(user.asked) == refuse
        assert code in user.bill.read_text()
        assert "all 5 tests pass" in await user.say("Go on.")
        assert len(user.asked) == 5


async def test_trying_again_straight_after_a_refusal_asks_again():
    async with demo(refuse=2) as user:
        await user.say(OPENING_PROMPT)
        assert "You refused the edit" in await user.say("try again")
    assert user.asked == ["bash", "edit", "edit", "bash", "bash"]


async def test_a_prompt_after_the_end_is_told_that_the_model_is_scripted():
    async with demo() as user:
        await user.say(OPENING_PROMPT)
        for prompt in ("add a currency option", "go on", OPENING_PROMPT):
            assert "only a script" in await user.say(prompt)
    assert len(user.asked) == 4


@pytest.mark.parametrize("stop", [*range(1, 30), *range(30, 42, 2)])
async def test_after_ctrl_c_anywhere_the_script_answers_and_can_finish(stop):
    async with demo(stop=stop) as user:
        said = await user.say(OPENING_PROMPT)
        user.stop = None
        asked = len(user.asked)
        assert "script" in await user.say("hello?")
        assert len(user.asked) == asked
        said += await user.say("go on")
        assert "tests pass" in said
        assert FIX in user.bill.read_text()


async def test_the_examples_are_those_of_the_bug_so_their_diff_is_the_fixs_alone():
    with scratch_project() as root:
        before = (root / "README.md").read_text()
        script = await asyncio.create_subprocess_shell(EXAMPLES_COMMAND, cwd=root)
        assert (await script.wait(), (root / "README.md").read_text()) == (0, before)


async def test_it_never_says_that_tests_pass_when_they_fail():
    async with demo() as user:

        def break_the_tip(request):
            if len(user.asked) == 3:
                user.bill.write_text(user.bill.read_text().replace("// 100", "// 10"))

        user.while_deciding = break_the_tip
        said = await user.say(OPENING_PROMPT) + await user.say("well?")
    assert "still fail" in said
    assert "pass" not in said


async def test_it_takes_no_credit_for_the_users_own_fix():
    async with demo() as user:
        user.bill.write_text(user.bill.read_text().replace(BUG, FIX))
        assert "nothing left to fix" in await user.say(OPENING_PROMPT)
    assert user.asked == ["bash"]


async def test_it_runs_on_a_machine_whose_python3_is_broken(tmp_path, monkeypatch):
    (tmp_path / "python3").write_text("#!/bin/sh\nexit 127\n")
    (tmp_path / "python3").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    async with demo() as user:
        assert "all 5 tests pass" in await user.say(OPENING_PROMPT)


async def test_the_paced_model_opens_with_the_plan():
    async with demo(demo_model()) as user:
        user.agent.submit(OPENING_PROMPT)
        while not any(isinstance(event, CallFinished) for event in user.events):
            await asyncio.sleep(0.02)
    response = next(event for event in user.events if isinstance(event, ResponseFinished))
    assert [call.name for call in response.calls] == ["todo_write"]


def test_the_scratch_project_leaves_nothing_behind_even_after_a_crash():
    variables = dict(os.environ)
    with pytest.raises(KeyboardInterrupt), scratch_project() as root:
        assert (root / BILL).is_file()
        raise KeyboardInterrupt
    assert not root.parent.exists()
    assert os.environ == variables


async def test_the_plain_layout_is_taught_its_own_commands():
    async with demo(ScriptedModel(lambda messages: next_reply(messages, is_plain=True))) as user:
        said = await user.say(OPENING_PROMPT)
    assert "`/show 3`" in said
    assert "`/help`" in said
    assert "Esc" not in said
