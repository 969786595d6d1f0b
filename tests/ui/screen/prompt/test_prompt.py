"""Typing, sending, queueing and commands."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prompt_toolkit.document import Document

from agentrepl.core.blocks import TextBlock
from agentrepl.model.protocol import ModelError
from agentrepl.model.scripted import Reply, Use
from agentrepl.ui.screen.input.editing import draw_document, step_line
from agentrepl.view.text.cells import line_width
from agentrepl.view.text.fragments import plain
from tests.support.agent_rig import tool
from tests.support.screen import CTRL_C, ENTER, TAB, on_screen, paste

UP, DOWN, UNDO = "\x1b[A", "\x1b[B", "\x1f"


class Listener:
    """A script that keeps the texts of each request's last message."""

    def __init__(self, *replies):
        self.heard, self._replies = [], list(replies)

    def __call__(self, messages):
        self.heard.append([b.text for b in messages[-1].blocks if isinstance(b, TextBlock)])
        return self._replies.pop(0) if self._replies else Reply("Heard.")


def draft(user):
    return user.tab.draft.buffer.text


async def send(user, text):
    await user.press(paste(text), ENTER)


async def test_a_big_paste_is_one_draft_and_is_sent_whole_by_enter():
    lines, model = [f"line\t{number}" for number in range(5000)], Listener()
    async with on_screen(model=model) as user:
        # The pipe holds less than the paste, so the sender waits for the application to read.
        await asyncio.to_thread(user.send, paste("\r\n".join(lines)))
        await user.see("❯ [pasted 5,000 lines]")
        assert not model.heard
        await user.press(ENTER)
        await user.idle()
        assert model.heard == [["\n".join(lines)]]


async def test_a_blank_draft_is_not_sent():
    async with on_screen() as user:
        await user.press(ENTER, " ", "\n", ENTER)
        assert not user.tab.transcript.items


async def test_prompts_typed_meanwhile_go_in_at_the_next_step():
    release, model = asyncio.Event(), Listener(Reply(calls=[Use("wait")]))
    async with on_screen(model=model, tools=[tool("wait", lambda _: release.wait())]) as user:
        await send(user, "first")
        await user.see("Wait")
        await send(user, "second")
        await send(user, "third")
        assert "queued: second\n  queued: third" in user.text
        release.set()
        await user.idle()
        assert model.heard == [["first"], ["second", "third"]]
        assert "queued" not in user.text


async def test_ctrl_c_hands_queued_prompts_back_ahead_of_the_draft():
    model = Listener(Reply(calls=[Use("wait")]))
    async with on_screen(model=model, tools=[tool("wait", lambda _: asyncio.Future())]) as user:
        await send(user, "first")
        await user.see("Wait")
        await send(user, "second")
        await user.press("x", CTRL_C)
        await user.idle()
        assert draft(user) == "second\n\nx"
        assert len(model.heard) == 1


async def test_a_prompt_that_failed_comes_back():
    def fail(_):
        raise ModelError("The key was rejected", "Set another.")

    async with on_screen(model=fail) as user:
        await send(user, "a long thought")
        await user.idle()
        assert "The key was rejected" in user.text
        assert draft(user) == "a long thought"


async def test_ctrl_c_clears_the_draft_which_undo_brings_back_and_quits_only_twice_running():
    async with on_screen() as user:
        await user.press(paste("words"), CTRL_C)
        assert draft(user) == ""
        await user.press(UNDO)
        assert draft(user) == "words"
        await user.press(CTRL_C, CTRL_C, UP, CTRL_C)
        assert "Press Ctrl-C again to quit" in user.text
        await user.press(CTRL_C)
        assert await user.running == 0


async def test_a_command_is_offered_completed_and_run():
    async with on_screen() as user:
        await user.press(*"/qui")
        assert "/quit" in user.text
        await user.press(TAB)
        assert draft(user) == "/quit "
        await user.press(ENTER)
        assert await user.running == 0


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("/hepl", "Did you mean /help?"),
        ("/ ", "Type a command's name"),
        ("/v1 returns 500", "To send it, start with a space."),
    ],
)
async def test_a_mistyped_command_is_kept_and_not_sent(text, advice):
    async with on_screen() as user:
        await send(user, text)
        assert advice in user.text
        assert draft(user) == text
        assert not user.tab.transcript.items


@pytest.mark.parametrize("text", ["/etc/hosts", "/usr is full", "/a.py", "// why", " /v1 fails"])
async def test_a_path_is_sent_as_text(text):
    model = Listener()
    async with on_screen(model=model) as user:
        await send(user, text)
        await user.idle()
        assert model.heard == [[text]]


async def test_up_and_down_move_by_screen_lines_and_keep_their_column():
    async with on_screen(size=(23, 24)) as user:
        await user.press(paste("aaaa bbbb cccc dddd 日本語日本語 eeee\nf\ngggggg"))
        cursor, bottom = user.screen.cursor, user.screen.cursor.y
        path = []
        for key in [UP] * 4 + [DOWN] * 4:
            await user.press(key)
            path.append((cursor.x - 2, bottom - cursor.y))
        assert path == [(1, 1), (6, 2), (6, 3), (6, 3), (6, 2), (1, 1), (6, 0), (6, 0)]


async def test_a_tall_draft_says_where_there_is_more():
    async with on_screen(size=(40, 10)) as user:
        await user.press(paste("a\nb\nc\nd\ne"), UP, UP)
        assert user.lines[-4:-1] == ["↑ b", "  c", "↓ d"]


@given(
    st.lists(st.sampled_from(["a", " ", "\n", "\t", "日", "e\u0301", "⚠\ufe0f", "👩\u200d👧"])),
    st.integers(4, 9),
)
def test_the_draft_wraps_within_its_width_and_up_visits_every_line(clusters, cells):
    document = Document("".join(clusters))
    lines = draw_document(document, cells, 1000).lines
    assert all(line_width(line) <= cells for line in lines)
    assert "".join(map(plain, lines)) == document.text.replace("\n", "").replace("\t", "    ")
    for y in reversed(range(len(lines))):
        assert draw_document(document, cells, 1000).cursor.y == y
        document = Document(document.text, step_line(document, cells, -1, None)[0])


@given(st.text("ab \n"), st.integers(1, 9), st.integers(0, 40))
def test_plain_text_wraps_as_any_other_does(text, cells, position):
    def drawn(letter):
        before = text[:position].replace("b", letter)
        picture = draw_document(Document(text.replace("b", letter), len(before)), cells, 1000)
        return [plain(line).replace(letter, "b") for line in picture.lines], picture.cursor

    assert drawn("b") == drawn("e\u0301")


@pytest.mark.parametrize("cluster", ["👩\u200d👩\u200d👧", "e\u0301", "⚠\ufe0f", "日", "\n"])
async def test_arrows_and_deleting_go_by_whole_characters(cluster):
    left, right, backspace, delete = "\x1b[D", "\x1b[C", "\x7f", "\x1b[3~"
    async with on_screen() as user:
        await user.press(paste(cluster * 3), left, left, "a", right, "b")
        assert user.tab.draft.buffer.text == f"{cluster}a{cluster}b{cluster}"
        await user.press(delete, left, backspace)
        assert user.tab.draft.buffer.text == f"{cluster}ab"
