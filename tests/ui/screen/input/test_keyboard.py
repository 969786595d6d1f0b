"""The ways in which terminals spell keys."""

import pytest
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.keys import Keys

from agentrepl.core.events import PromptSent
from agentrepl.ui.screen.input.keyboard import CONTROL_ENTER, Keyboard
from tests.support.screen import ESC, on_screen


async def draft_after(user, sequence):
    user.send(f"a{sequence}z")
    await user.until(lambda: "z" in user.tab.draft.buffer.text, "the last letter")
    return user.tab.draft.buffer.text


async def test_esc_alone_browses():
    async with on_screen(PromptSent("hello")) as user:
        user.send(ESC)
        await user.see("BROWSE")
        assert user.window.app.ttimeoutlen < 0.05  # the one wait, for the rest of a sequence


@pytest.mark.parametrize(
    "sequence", ["\n", "\x1b\r", "\x1b[13;2u", "\x1b[27;2;13~", "\x1b[13;3u", "\x1b[13;130u"]
)
async def test_each_form_of_modified_enter_is_a_new_line(sequence):
    async with on_screen() as user:
        assert await draft_after(user, sequence) == "a\nz"


@pytest.mark.parametrize(
    "sequence",
    [
        "\x1b[I",
        "\x1b[O",
        "\x1b[?62;4c",
        "\x1b[?0u",
        "\x1b]11;rgb:0000/0000/0000\x1b\\",
        "\x1b]11;rgb:ffff/ffff/ffff\x07",
        "\x1b[57441;2u",
        "\x1b[99;9u",
        "\x1b[55296u",
    ],
)
async def test_reports_and_unknown_keys_leave_no_text(sequence):
    async with on_screen(PromptSent("hello")) as user:
        assert await draft_after(user, sequence) == "az"


@pytest.mark.parametrize(
    ("sequence", "keys"),
    [
        ("\x1b[99;5u", [Keys.ControlC]),
        ("\x1b[27u", [Keys.Escape]),
        ("\x1b[13;5u", [CONTROL_ENTER]),
        ("\x1b[9;2u", [Keys.BackTab]),
        ("\x1b[98;3u", [Keys.Escape, "b"]),
        ("\x1b[1;129A", [Keys.Up]),
        ("\x1b[57414u", [Keys.ControlM]),
        ("\x1b[27;2;97~", ["A"]),
    ],
)
def test_a_key_is_the_same_however_a_slow_link_cuts_it(sequence, keys):
    for cut in range(3, len(sequence) + 1):
        with create_pipe_input() as pipe:
            keyboard, presses = Keyboard(pipe, pytest.fail), []
            for piece in (sequence[:cut], sequence[cut:]):
                pipe.send_text(piece)
                presses += keyboard.read_keys() + keyboard.flush_keys()
            assert [press.key for press in presses] == keys


def test_pastes_and_the_keys_around_them_are_the_same_wherever_they_are_cut():
    typed = "a\x1b[200~one\ntwo\x1b[201~b\x1b[200~\x1b[A\x1b[201~c"
    for size in range(1, len(typed) + 1):
        with create_pipe_input() as pipe:
            keyboard, presses = Keyboard(pipe, pytest.fail), []
            for start in range(0, len(typed), size):
                pipe.send_text(typed[start : start + size])
                presses += keyboard.read_keys()
            assert [press.data for press in presses] == ["a", "one\ntwo", "b", "\x1b[A", "c"]


def test_a_long_paste_is_not_searched_again_for_each_piece(monkeypatch):
    fed, feed = [], Vt100Parser.feed
    monkeypatch.setattr(Vt100Parser, "feed", lambda *both: (fed.append(both), feed(*both)))
    with create_pipe_input() as pipe:
        keyboard, presses = Keyboard(pipe, pytest.fail), []
        for piece in ("\x1b[200~", *["line\n" * 100] * 1000, "\x1b[201~"):
            pipe.send_text(piece)
            presses += keyboard.read_keys()
    assert [press.data for press in presses] == ["line\n" * 100_000]
    assert len(fed) < 5
