"""`--inline` on a real terminal, against the mock of the API."""

from contextlib import contextmanager

import pytest

from tests.support.history import keep_history
from tests.support.mock_api import Gate, MockApi, Reply, Text, Use
from tests.support.pty import in_terminal
from tests.support.screen import ENTER, ESC
from tests.support.warm import patched

AFTER_OUTPUT = patched(r"print('older\nunended', end='', flush=True)")


@contextmanager
def talking(folder, *answers, size=(80, 24), flags=()):
    with (
        MockApi(*answers) as api,
        in_terminal(
            "--inline",
            *flags,
            folder=folder,
            environment=api.environment,
            size=size,
            command=AFTER_OUTPUT,
        ) as user,
    ):
        history = keep_history(user.screen)
        user.all = lambda: "\n".join([*history, *user.lines])
        user.see("❯")
        yield user


def quit_cleanly(user):
    user.send("/quit", ENTER)
    assert user.exit_code() == 0
    assert user.is_restored
    assert "───" not in user.all()  # the prompt's rule; a turn's summary has shorter ones
    assert "/quit" not in user.all()


@pytest.mark.parametrize("size", [(120, 40), (40, 10)])
def test_three_screens_of_output_are_in_the_scrollback_once(tmp_path, size):
    names = [f"f{number}.txt" for number in range(size[1])]
    for name in names:
        (tmp_path / name).write_text("x\n")
    words = [f"Point {number}." for number in range(size[1])]
    reads = Reply(*(Use("read", {"file_path": name}) for name in names))
    command = Reply(Use("bash", {"command": "touch made"}))
    with talking(tmp_path, reads, command, Reply("\n\n".join(words)), size=size) as user:
        user.send("look around", ENTER)
        user.see_dialog()
        user.send("y")
        user.see(words[-1])
        user.see_no("interrupt")
        quit_cleanly(user)
        expected = ["older", "unended", "look around", *names, "touch made", *words]
        assert [each for each in expected if user.all().count(each) != 1] == []
        assert sorted(expected, key=user.all().index) == expected
        for taken in (b"[?1049h", b"[?1000h", b"[2J", b"[3J"):
            assert taken not in user.written
    assert (tmp_path / "made").exists()


def test_a_turn_prints_its_summary_and_the_status_leads_to_the_row(tmp_path):
    run = Reply(Use("bash", {"command": "sh run"}))
    (tmp_path / "run").write_text("echo 'FAILED t.py::test_a - no\n1 failed in 0.01s'")
    with talking(tmp_path, run, Reply("Done."), flags=("--allow", "bash(sh run)")) as user:
        user.send("go", ENTER)
        user.see("── pytest: 1 failing")
        user.send("/status", ENTER)
        user.see("it has not passed")
        user.send(ENTER)
        user.see("▌ ✓ $ sh run")
        user.send("i")
        user.see_no("BROWSE")
        quit_cleanly(user)
        assert user.all().count("── pytest: 1 failing") == 1


def test_what_finishes_while_browsing_is_printed_on_coming_back(tmp_path):
    gate = Gate()
    with talking(tmp_path, Reply(Text("It begins ", gate, "and it ends."))) as user:
        user.send("tell me", ENTER)
        user.see("It begins")
        user.send(ESC)
        user.see("BROWSE")
        assert "older" not in user.text
        gate.open()
        user.see_no("interrupt")
        user.send("i")
        user.see("older")
        user.see("It begins and it ends.")
        quit_cleanly(user)
        assert user.all().count("It begins") == user.all().count("tell me") == 1


def test_quitting_prints_what_was_still_live(tmp_path):
    with talking(tmp_path, Reply(Text("Half of it", Gate()))) as user:
        user.send("tell me", ENTER)
        user.see("Half of it")
        quit_cleanly(user)
        assert user.all().count("Half of it") == 1
