"""The dialog, with real calls behind it, real keys, and a clock that the test moves."""

import asyncio
import re
from contextlib import asynccontextmanager

import pytest

from agentrepl.model.scripted import Reply, Use
from tests.support.agent_rig import tool
from tests.support.clock import FakeClock
from tests.support.screen import CTRL_C, ENTER, ESC, PAGE_DOWN, TAB, on_screen, paste
from tests.support.stories import numbered

CTRL_ENTER, BACKSPACE, UP, DOWN = "\x1b[13;5u", "\x7f", "\x1b[A", "\x1b[B"
OPEN, PARKED = "y allow", "Tab to answer"
TOUCH = Use("bash", {"command": "touch made"})


class Scene:
    def __init__(self, user, folder):
        self.user, self.folder = user, folder
        self.clock = user.tab.dialog.clock = FakeClock()

    async def request(self):
        self.user.agent.submit("go")
        await self.user.until(lambda: self.user.tab.dialog.box, "a request")
        await self.user.frame()

    async def wait(self, seconds):
        self.clock.advance(seconds)
        await self.user.frame()

    async def type(self, text, pause=0.1):
        for letter in text:
            await self.user.press(letter)
            await self.wait(pause)

    @property
    def state(self):
        text = self.user.text
        return OPEN if OPEN in text else PARKED if PARKED in text else None

    @property
    def draft(self):
        return self.user.tab.draft.buffer.text

    @property
    def box(self):
        lines = self.user.lines
        return "\n".join(lines[self.user.y_of("╭") : self.user.y_of("╰") + 1])

    async def has_run(self):
        await self.user.idle()
        return (self.folder / "made").exists()


@pytest.fixture
def stage(tmp_path):
    """By default the request has been made, and the dialog has been open for long enough."""

    @asynccontextmanager
    async def make(*calls, open_for=0.3, **options):
        folder = tmp_path / "project"
        folder.mkdir(exist_ok=True)
        script = [Reply(calls=calls or [TOUCH]), Reply("Done.")]
        async with on_screen(model=script, folder=folder, **options) as user:
            scene = Scene(user, folder)
            if open_for is not None:
                await scene.request()
                await scene.wait(open_for)
            yield scene

    return make


@pytest.fixture
def two_reads(tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).write_text(name)
    return [Use("read", {"file_path": str(tmp_path / name)}) for name in ("one", "two")]


@pytest.mark.parametrize(("letter", "runs"), [("y", True), ("n", False)])
async def test_a_letter_shows_at_once_and_answers_after_a_moment(stage, letter, runs):
    async with stage() as scene:
        choice = {"y": "y allow", "n": "n refuse"}[letter]
        before = scene.user.cell(choice)
        await scene.type(letter, 0.24)
        assert scene.user.cell(choice) != before
        await scene.wait(0.02)
        assert scene.state is None
        assert await scene.has_run() is runs


@pytest.mark.parametrize(
    ("keys", "runs"),
    [(["y", ENTER], True), ([CTRL_ENTER], True), (["\x1b[27;5;13~"], True), ([ESC], False)],
)
async def test_some_keys_answer_without_a_wait(stage, keys, runs):
    async with stage() as scene:
        await scene.user.press(*keys)
        assert await scene.has_run() is runs


@pytest.mark.parametrize("key", [ENTER, "\n", "\x1b[13;2u", "\x1b[I" + UP])
async def test_plain_enter_and_its_look_alikes_decide_nothing(stage, key):
    async with stage() as scene:
        await scene.user.press(key)
        await scene.wait(5)
        assert scene.state == OPEN


@pytest.mark.parametrize("keys", [["y"], ["n"], ["y", ENTER], [CTRL_ENTER], [ESC]])
async def test_no_key_answers_a_dialog_that_has_only_just_appeared(stage, keys):
    async with stage(open_for=0.29) as scene:
        await scene.user.press(*keys)
        await scene.wait(5)
        assert scene.state == OPEN


@pytest.mark.parametrize("open_for", [0, 0.25, 2])
@pytest.mark.parametrize("words", ["yes and", "also run it", "no", "keep"])
async def test_typing_over_the_dialog_parks_it_and_loses_no_letter(stage, words, open_for):
    async with stage(open_for=open_for) as scene:
        await scene.type(words)
        await scene.wait(5)
        assert (scene.state, scene.draft) == (PARKED, words)
        await scene.user.press(ENTER)
        assert f"queued: {words}" in scene.user.text
        assert scene.state == PARKED


async def test_a_request_waits_for_an_empty_prompt_and_a_pause(stage):
    async with stage(open_for=None) as scene:
        await scene.type("x")
        await scene.request()
        await scene.wait(5)
        assert scene.state == PARKED
        await scene.type(BACKSPACE, 0.49)
        assert scene.state == PARKED
        await scene.wait(0.02)
        assert scene.state == OPEN


async def test_a_request_stays_parked_while_the_user_browses(stage):
    async with stage(open_for=None) as scene:
        await scene.request()
        await scene.user.press(TAB, ESC)
        await scene.user.see("BROWSE")
        await scene.type("y", 5)
        assert scene.state == PARKED
        await scene.user.press(TAB, "y")
        assert await scene.has_run()


@pytest.mark.parametrize(("open_for", "typed"), [(1, ""), (1, "y"), (0, "y")])
async def test_a_paste_never_answers(stage, open_for, typed):
    async with stage(open_for=open_for) as scene:
        await scene.user.press(*typed, paste("y\r"))
        await scene.wait(5)
        assert (scene.state, scene.draft) == (PARKED, typed + "y\n")


async def test_backspace_takes_a_letter_back(stage):
    async with stage() as scene:
        await scene.type("y" + BACKSPACE, 0.2)
        assert scene.state == OPEN
        await scene.type("hm")
        assert (scene.state, scene.draft) == (PARKED, "hm")


async def test_a_dialog_opened_with_tab_answers_at_once_and_keeps_the_draft(stage):
    async with stage() as scene:
        await scene.type("hm")
        await scene.user.press(TAB, "y")
        assert await scene.has_run()
        assert scene.draft == "hm"


@pytest.mark.parametrize("opening", [[], [TAB, TAB]], ids=["by itself", "with tab"])
async def test_a_doubled_key_answers_only_the_first_of_a_queue(stage, two_reads, opening):
    async with stage(*two_reads) as scene:
        await scene.user.see("1 of 2")
        await scene.user.press(*opening)
        await scene.type("yy", 0.26)
        await scene.wait(5)
        assert "2 of 2" in scene.box
        assert "outside the workspace" in " ".join(scene.box.replace("│", "").split())
        await scene.type("y", 0.26)
        await scene.user.see("Done.")


async def test_a_parked_request_waits_for_as_long_as_it_takes(stage):
    async with stage() as scene:
        await scene.user.press(TAB)
        await scene.wait(3600)
        assert "? Run Command  touch made  Tab to answer" in scene.user.text
        assert "waiting for you" in scene.user.text
        assert not (scene.folder / "made").exists()
        await scene.user.press(TAB, "y")
        assert await scene.has_run()


async def test_ctrl_c_withdraws_every_request_even_after_a_letter(stage, two_reads):
    async with stage(*two_reads) as scene:
        await scene.user.press("y", CTRL_C)
        await scene.user.idle()
        await scene.wait(5)
        assert scene.state is None
        assert "✓" not in scene.user.text


@pytest.mark.parametrize(
    "call",
    [
        Use("bash", {"command": numbered("echo", 300) + "\nmake"}),
        Use("write", {"file_path": "a.txt", "content": numbered("echo", 300)}),
    ],
    ids=["command", "diff"],
)
async def test_all_of_a_long_request_can_be_read_on_the_smallest_screen(stage, call):
    async with stage(call, size=(40, 10)) as scene:
        seen = set()
        while True:
            assert "y allow  n refuse" in scene.box
            seen |= set(map(int, re.findall(r"echo (\d+)", scene.box)))
            if "↓" not in scene.box:
                break
            await scene.user.press(PAGE_DOWN)
        assert seen == set(range(1, 301))


async def test_the_worst_warning_stays_in_sight_on_the_smallest_screen(stage):
    command = numbered("touch file", 9) + "rm -r gone"
    async with stage(Use("bash", {"command": command}), size=(40, 10)) as scene:
        assert re.search(r"! deletes gone  \+\d+ .*\n. y allow", scene.box)
        await scene.user.press(*[DOWN] * 40)
        assert "↓" not in scene.box
        assert "deletes gone" not in scene.box


async def test_changed_lines_get_the_room_before_context(stage, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/a.txt").write_text(numbered("line", 90))
    edits = [{"old_string": f"line {n}\n", "new_string": f"new {n}\n"} for n in (10, 14, 40, 80)]
    edit = Use("multi_edit", {"file_path": "a.txt", "edits": edits})
    async with stage(Use("read", {"file_path": "a.txt"}), edit, size=(100, 50)) as scene:
        for height, context in ((50, 18 + 3), (36, 8), (25, 0)):
            await scene.user.resize(100, height)
            assert re.findall(r"(\d+) \+ new \1", scene.box) == ["10", "14", "40", "80"]
            assert len(re.findall(r"(\d+)   line \1", scene.box)) >= context
            assert "more line" not in scene.box
        assert not re.search(r"\d   line", scene.box)


async def test_a_cut_is_marked_where_it_is_and_a_long_diff_has_the_full_height(stage):
    write = Use("write", {"file_path": "a.txt", "content": numbered("line", 100)})
    async with stage(write, size=(100, 40)) as scene:
        user = scene.user
        assert user.y_of("╭") == 0
        last = int(re.findall(r"\+ line (\d+)", scene.box)[-1])
        mark = f"┄ ↓ {100 - last} more lines · j/k scroll · o open ┄"
        assert user.y_of(mark) == user.y_of(f"line {last} ") + 1 < user.y_of("✓ stays")
        await user.press(PAGE_DOWN)
        first = int(re.findall(r"\+ line (\d+)", scene.box)[0])
        assert first <= last + 1
        assert f"┄ ↑ {first} more lines" in user.lines[1]  # the heading is one of them
        assert "a.txt" in user.lines[0]


async def test_the_keys_stay_put_from_one_question_to_the_next_with_no_padding(stage):
    said = {"description": "make the\nfile"}
    calls = [TOUCH, Use("bash", {"command": f"ls && touch {'long' * 20}", **said})]
    async with stage(*calls, size=(120, 40)) as scene:

        def corners():
            lines = scene.user.lines
            return [(y, x.index(c)) for y, x in enumerate(lines) for c in "╭╯" if c in x]

        (top, _), bottom = corners()
        keys = scene.user.y_of("y allow")
        inside = "".join("x" if line.strip(" │") else " " for line in scene.user.lines[top:keys])
        assert "  " not in inside
        assert "the model says" not in scene.box
        await scene.user.press(CTRL_ENTER)
        await scene.user.see("longlong")
        await scene.user.until(lambda: scene.user.tab.dialog.box)
        await scene.wait(1)
        assert "the model says: make the file" in scene.box
        assert (corners()[1], scene.user.y_of("y allow")) == (bottom, keys)
        before = corners()
        await scene.type("r", 0.3)
        assert "Tell the model why" in scene.box
        assert corners()[1] == bottom and corners()[0] <= before[0]


async def test_shift_tab_changes_the_mode_from_inside_the_dialog(stage):
    async with stage(Use("write", {"file_path": "made", "content": "x"})) as scene:
        assert "Shift-Tab mode" in scene.user.lines[-1]
        await scene.user.press("\x1b[Z")
        assert scene.state == OPEN
        await scene.wait(1)
        assert await scene.has_run()
        assert scene.user.agent.info.mode == "edits"


async def test_a_write_outside_the_workspace_says_so_however_long_it_is(stage):
    write = Use("write", {"file_path": "../a.txt", "content": numbered("line", 300)})
    async with stage(write, size=(120, 24)) as scene:
        assert "(outside the workspace)" in " ".join(scene.box.replace("│", "").split())


@pytest.mark.parametrize(
    ("arguments", "note"),
    [
        ({}, "moves to the background after 120s"),
        ({"timeout": 1500}, "1.5s limit"),
        ({"timeout": 10**9}, "600s limit"),
        ({"timeout": 1500, "run_in_background": "true"}, "in the background, no time limit"),
    ],
)
async def test_a_command_shows_the_limit_that_is_enforced(stage, arguments, note):
    async with stage(Use("bash", {"command": "touch a", **arguments})) as scene:
        assert note in scene.box


async def test_a_command_cannot_hide_part_of_itself(stage):
    async with stage(Use("bash", {"command": "touch made #\r\x1b[2Kls \u202eabc"})) as scene:
        assert re.search(r"touch made #.+\[2Kls .+abc", scene.box)
        assert "\u202e" not in "".join(scene.user.written)


@pytest.mark.parametrize(("key", "chosen"), [("2", "coffee"), ("n", None), (ESC, None)])
async def test_a_tool_can_ask_the_user_to_choose(stage, key, chosen):
    answer = asyncio.Future()

    async def ask(context):
        answer.set_result(await context.ask_user("Which drink?", ["tea", "coffee"]))

    async with stage(Use("ask"), tools=[tool("ask", ask)]) as scene:
        assert re.search(r"Which drink\?.*1  tea.*2  coffee.*1-2 choose", scene.box, re.DOTALL)
        await scene.user.press(CTRL_ENTER)
        await scene.type([key], 0.26)
        assert await answer == chosen


@pytest.mark.parametrize("size", [(80, 24), (40, 10)])
async def test_a_cursor_moves_through_a_list_and_enter_takes_its_choice(stage, size):
    drinks = [f"drink {x}, which has a name so long that it ends in {x}{x}" for x in "abcdefghi"]
    answer = asyncio.Future()

    async def ask(context):
        answer.set_result(await context.ask_user("Which?", drinks))

    async with stage(Use("ask"), tools=[tool("ask", ask)], size=size) as scene:
        await scene.user.press(ENTER, UP, ENTER)  # as if to send the last prompt again
        assert "▌" not in scene.box
        await scene.user.press(*[DOWN] * 9)
        assert re.search(r"(?s)▌9  drink i.* in ii", scene.box)
        await scene.type("kkkj", 0.3)
        await scene.user.press(UP)
        assert "▌6  drink f" in scene.box
        assert "Enter" in scene.box
        await scene.user.press(ENTER)
        assert await answer == drinks[5]
