"""Subagents and questions, on the screen and against the strict mock."""

import asyncio

import pytest

from agentrepl.core.decision import Mode
from agentrepl.model.names import DEFAULT_MODEL
from agentrepl.tools.registry import BUILT_IN_TOOLS
from tests.support.agent_rig import User, tool
from tests.support.claude import claude_model
from tests.support.mock_api import Gate, HttpError, Reply, Text, Use, last_blocks
from tests.support.screen import CTRL_C, ENTER, ESC, TAB, on_screen


def task(name):
    return Use("task", {"description": f"job {name}", "prompt": name})


def write(name, text="x\n"):
    return Use("write", {"file_path": name, "content": text})


def script(api, **replies):
    """Each conversation's replies, under its first prompt."""
    queues = {prompt: iter(each) for prompt, each in replies.items()}
    count = sum(map(len, replies.values()))
    api.add(*[lambda body: next(queues[body["messages"][0]["content"][-1]["text"]])] * count)


@pytest.fixture
def screen(api, tmp_path):
    return lambda **more: on_screen(model=claude_model(DEFAULT_MODEL), folder=tmp_path, **more)


async def test_a_task_asks_by_name_shows_its_changes_and_is_undone_whole(screen, api, tmp_path):
    work = [Reply(write("a")), Reply(write("b", "1\n2\n")), Reply("Wrote both.")]
    script(api, go=[Reply(task("one")), Reply("Done.")], one=work)
    async with screen() as user:
        await user.press("go", ENTER)
        await user.see_dialog()
        assert "Write File · task: job one" in user.text
        await user.press(TAB)
        await user.see("? Write File · task: job one")
        await user.press(TAB, "y")
        await user.see("+ 2")
        await user.see_dialog()
        await user.press("y")
        await user.idle()
        await user.see("2 calls · changed 2 files +3 −0")
        await user.press(ESC)
        while "Task" not in user.at_cursor:
            await user.press("k")
        await user.press("u")
        await user.see("y undo")
        await user.see_dialog()
        await user.press("y")
        await user.see("Undone: 2 files")
        assert "undone" in user.at_cursor
    assert not list(tmp_path.iterdir())
    main, sub = ({each["name"] for each in body["tools"]} for body in api.requests[:2])
    assert main - sub == {"task", "ask_user"}


async def test_tasks_run_together_one_fails_alone_and_ctrl_c_stops_the_rest(screen, api):
    gates = Gate(), Gate()
    held = [[Reply(Use("list_dir")), Reply(Text("Hm", gate))] for gate in gates]
    calls = Reply(task("one"), task("two"), task("bad"))
    script(api, go=[calls, Reply("Fine.")], one=held[0], two=held[1], bad=[HttpError(400, "no")])
    async with screen(size=(100, 40)) as user:
        await user.press("go", ENTER)
        for gate in gates:
            await gate.reached()
        await user.until(lambda: user.text.count("List") == 2, "both nested rows")
        await user.see("status 400")
        await user.press(CTRL_C)
        await user.idle()
        assert not user.tab.transcript.open_rows
        assert user.tab.activity.usage.cost_usd > 0
        await user.press("more", ENTER)
        await user.see("Fine.")


async def test_writes_take_turns_across_tasks_and_follow_an_earlier_edit(start, api, tmp_path):
    seen = []

    async def change(context):
        seen.append(("in", (tmp_path / "first").exists()))
        await asyncio.sleep(0.05)  # room for another to barge in
        seen.append("out")

    work = [Reply(Use("change")), Reply(".")]
    main = [Reply(write("first"), task("one"), task("two")), Reply(".")]
    script(api, go=main, one=work, two=work)
    tools = [*BUILT_IN_TOOLS, tool("change", change, writes=["a"])]
    async with start(tools=tools, mode=Mode.BYPASS) as rig:
        await rig.ask()
    assert seen == [("in", True), "out"] * 2


async def test_two_tasks_that_were_both_allowed_do_not_overwrite_each_other(start, api, tmp_path):
    class Patient(User):
        both = asyncio.Barrier(2)

        async def confirm(self, request):
            await self.both.wait()
            return await super().confirm(request)

    work = {name: [Reply(write("a", name)), Reply(".")] for name in ("one", "two")}
    script(api, go=[Reply(task("one"), task("two")), Reply(".")], **work)
    async with start(user=Patient(True, True)) as rig:
        await rig.ask()
    assert sorted(result.status for result in rig.results[2:]) == ["failed", "succeeded"]


QUESTION = Use("ask_user", {"question": "Which drink?", "choices": ["tea", "coffee"]})


@pytest.mark.parametrize(
    ("key", "shown", "told"),
    [
        ("2", "Which drink?  coffee", "The user chose: coffee"),
        ("t", "Which drink?  plain water", "The user answered in their own words: plain water"),
        ("n", "no answer", "No answer was given."),
    ],
)
async def test_a_question_is_answered_by_a_digit_in_words_or_not(screen, api, key, shown, told):
    api.add(Reply(QUESTION), Reply("Noted."))
    async with screen() as user:
        await user.press("go", ENTER)
        await user.see_dialog()
        await user.press(key)
        if key == "t":
            await user.see("Your answer")
            await user.press("plain water", ENTER)
        await user.see("Noted.")
        assert "Which drink?" in user.text
        assert shown in user.text
    assert last_blocks(api.requests[1])[0]["content"].startswith(told)


async def test_with_nobody_to_ask_the_model_is_told_so(start):
    async with start(Reply(QUESTION), Reply(".")) as rig:
        await rig.ask()
    assert rig.results[0].text.startswith("Nobody is there")
