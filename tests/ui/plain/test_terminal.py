import os
import re
import signal
from contextlib import contextmanager

import pytest

from tests.support.mock_api import Gate, Reply, Text, Use, last_blocks
from tests.support.pty import in_terminal

CONTROL_C, CONTROL_D = "\x03", "\x04"


@pytest.fixture
def terminal(api, tmp_path):
    @contextmanager
    def start(*arguments):
        environment = {**api.environment, "TERM": "dumb"}
        with in_terminal(*arguments, folder=tmp_path, environment=environment) as user:
            hear(user, "/help")
            yield user

    return start


def hear(user, text, times=1):
    user.until(lambda: user.written.count(text.encode()) >= times, f"{text!r} {times} times")


def type_line(user, text):
    """As a person does: Enter comes after the letters have been read."""
    times = user.written.count(text.encode())
    user.send(text)
    hear(user, text, times + 1)
    user.send("\r")


def touch(name):
    return Use("bash", {"command": f"touch {name}"})


def texts(body):
    return [block["text"] for block in last_blocks(body) if block["type"] == "text"]


def test_a_dumb_terminal_gets_lines_alone_and_is_left_as_it_was(terminal, api, tmp_path):
    hostile = "\x1b[2J\x1b]0;t\x07\rover"
    api.add(Reply(f"Look{hostile}\n", Use("bash", {"command": f"touch a #{hostile}"})), Reply("Ok"))
    with terminal() as user:
        user.send("go\r")
        hear(user, "Allow call 1? (y/n)")
        user.send("\r")
        hear(user, "Allow call 1? (y/n)", 2)
        assert not (tmp_path / "a").exists()
        type_line(user, "Yes")
        hear(user, "Ready.", 2)
        user.send(CONTROL_D)
        assert user.exit_code() == 0
        assert user.is_restored
    assert (tmp_path / "a").exists()
    assert b"  touch a #^[[2J^[]0;t^G^Mover\r\n" in user.written
    assert re.fullmatch(rb"([ -~]*\r\n)*", user.written)


def test_what_is_typed_during_start_up_is_kept_and_not_doubled(api, tmp_path):
    api.add(Reply("Got it."))
    with in_terminal("--plain", folder=tmp_path, environment=api.environment) as user:
        user.send("early")
        hear(user, "Ready.")
        user.send(" bird\r")
        hear(user, "Got it.")
    assert b"earlyearly" not in user.written
    assert b"earlyagentrepl" not in user.written
    assert texts(api.requests[0]) == ["early bird"]


def test_type_ahead_and_pastes_become_prompts_and_never_answer(terminal, api, tmp_path):
    gate = Gate()
    api.add(Reply(Text("One moment.\n", gate), touch("a"), touch("b")), Reply("Done."))
    with terminal("go") as user:
        hear(user, "assistant: One moment.")
        user.send("y\r")
        hear(user, "Queued")
        user.send("yes")
        hear(user, "yes")
        gate.open()
        hear(user, "Allow call 1?")
        for times, keys in enumerate(["\r", "y\ry\r", "\x1b[200~y\r\x1b[201~", "yes and\r"], 2):
            user.send(keys)
            hear(user, "Allow call 1?", times)
        assert not (tmp_path / "a").exists()
        user.send("y\r")
        hear(user, "came as a paste")
        assert not (tmp_path / "a").exists()
        user.send("\r")
        hear(user, "Allow call 2?")
        user.send("n\r")
        hear(user, "/retry sends them again.")
        hear(user, "not sent: yes and")
        user.send("/retry\r")
        hear(user, "assistant: Done.")
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
    assert texts(api.requests[1]) == ["y\n\nyes\n\ny\ny\n\ny\n\nyes and"]


def test_a_long_line_a_paste_and_an_edited_line_each_arrive_whole(terminal, api):
    api.add(*[Reply("Got it.")] * 3)
    with terminal() as user:
        typed = ["é" * 20_000 + "\r", "/quit\r\n\tb\r\nc\r\n", "no\x15one too\x17twé\x7fo\x1b[A\r"]
        for times, keys in enumerate(typed, 2):
            user.send(keys)
            hear(user, "Ready.", times)
    assert [texts(body) for body in api.requests] == [
        ["é" * 20_000],
        ["/quit\n\tb\nc"],
        ["one two"],
    ]


def test_control_c_interrupts_then_discards_then_quits_on_a_second_press(terminal, api):
    api.add(Reply(Use("bash", {"command": "sleep 60"})))
    with terminal("--mode", "bypass", "go") as user:
        hear(user, "call 1: Run Command sleep 60, running")
        user.send(CONTROL_C)
        hear(user, "call 1: Run Command sleep 60, cancelled")
        hear(user, "Interrupted.\r\nReady.")
        user.send("half a line")
        hear(user, "half a line")
        for said in ("Line discarded.", "Press Ctrl-C again"):
            user.send(CONTROL_C)
            hear(user, said)
        user.send(CONTROL_C)
        assert user.exit_code() == 0


def test_control_d_refuses_an_open_question(terminal, api, tmp_path):
    api.add(Reply(touch("a")))
    with terminal("go") as user:
        hear(user, "Allow call 1?")
        user.send(CONTROL_D)
        assert user.exit_code() == 0
    assert b"Refused: the input ended." in user.written
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_being_ended_ends_the_running_command(terminal, api, tmp_path, number):
    api.add(Reply(Use("bash", {"command": "echo $$ > id; mv id pid; exec sleep 60"})))
    with terminal("--mode", "bypass", "go") as user:
        user.until((tmp_path / "pid").exists)
        if number == signal.SIGHUP:
            user.hang_up()
        else:
            user.process.send_signal(number)
        assert user.process.wait(30) == 128 + number
        assert number == signal.SIGHUP or user.is_restored
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
