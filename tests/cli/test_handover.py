"""Keys that come while one conversation gives way to the next mean what they always do."""

import pytest

from tests.support.mock_api import MockApi, Reply, last_blocks
from tests.support.pty import in_terminal
from tests.support.screen import CTRL_C, ENTER, ESC
from tests.support.stored import exchange, store
from tests.support.warm import patched

CTRL_J = "\n"
# The time between two conversations lasts until the test says so.
SLOW = """
import asyncio, os, time
from agentrepl.cli.conversations import StoredSource
from agentrepl.store import index
def slowly(function):
    def slow(*arguments):
        open("between", "w").close()
        while os.path.exists("between"):
            time.sleep(0.01)
        return function(*arguments)
    return slow
index.own_first = slowly(index.own_first)
async def clear(source, clear=StoredSource.clear):
    await asyncio.to_thread(slowly(int))
    await clear(source)
StoredSource.clear = clear
"""


@pytest.fixture
def api():
    with MockApi(otherwise=Reply("Hello.")) as mock:
        yield mock


def test_keys_between_two_conversations_are_neither_lost_nor_misread(api, tmp_path):
    store(tmp_path, *exchange("the first", "First answer."))
    between, command = tmp_path / "between", patched(SLOW)

    def switch(line, *meanwhile):
        user.send(line)
        user.until(between.exists)
        user.send(*meanwhile)
        user.read(0.05)  # the terminal takes them in on a thread of the kernel's
        between.unlink()

    with in_terminal(folder=tmp_path, environment=api.environment, command=command) as user:
        user.see("❯")
        switch("/resume" + ENTER, "first", ENTER, "junk", CTRL_C, "one", CTRL_J)
        user.see("❯ one")
        assert "First answer." in user.text
        assert b"junk^C" not in user.written
        user.send("two", ENTER)
        user.see("Hello.")
        user.see_no("interrupt")
        assert last_blocks(api.requests[0])[-1]["text"] == "one\ntwo"
        switch("/clear" + ENTER + ESC)
        user.see("BROWSE")
        user.send(":quit", ENTER)
        assert user.exit_code() == 0
        assert user.is_restored


def test_lines_between_two_plain_conversations_go_to_the_second(api, tmp_path):
    store(tmp_path, *exchange("the first", "First answer."))
    between, command = tmp_path / "between", patched(SLOW)
    options = {"folder": tmp_path, "environment": api.environment, "command": command}
    with in_terminal("--plain", "-c", **options) as user:
        user.see("Ready.")
        user.send("/clear" + ENTER)
        user.until(between.exists)
        user.send("next" + ENTER)
        user.see("next")
        user.read(0.2)  # a line is taken once no more of a paste can follow
        between.unlink()
        user.see("Hello.")
    [message] = api.requests[0]["messages"]
    assert message["content"][-1]["text"] == "next"
