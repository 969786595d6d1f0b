"""One conversation replaces another in the running application, in every layout."""

import os
import sys

import pytest

from agentrepl.store import index
from agentrepl.store.log import Log, check_free
from tests.cli.test_resumed_screen import takes_answers
from tests.support.mock_api import MockApi, Reply, Use, last_blocks
from tests.support.pty import in_terminal
from tests.support.screen import CTRL_C, ENTER, ESC
from tests.support.stored import exchange, path_of, store

ENTER_ALTERNATE_SCREEN = b"\x1b[?1049h"
COUNTING_TABS = """
import gc, pathlib
from agentrepl.cli import main
from agentrepl.ui.screen.controller import TabController
from agentrepl.ui.screen.tab import Tab
async def start(controller, prompt, start=TabController.start):
    gc.unfreeze()
    pathlib.Path("tabs").write_text(str(sum(type(each) is Tab for each in gc.get_objects())))
    await start(controller, prompt)
TabController.start = start
main()
"""


@pytest.fixture
def api():
    with MockApi(otherwise=Reply("Hello.")) as mock:
        yield mock


@pytest.fixture
def launch(api, tmp_path):
    def launch(*arguments, **more):
        options = {"folder": tmp_path, "environment": api.environment, "size": (120, 40)}
        return in_terminal(*arguments, **options, **more)

    return launch


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.parametrize("layout", [(), ("--inline",), ("--plain",)])
def test_clear_ends_the_jobs_frees_the_log_and_sends_what_was_typed_next(
    launch, api, tmp_path, layout
):
    is_plain = layout == ("--plain",)
    job = {"command": "echo $$ > new; mv new pid; exec sleep 999", "run_in_background": True}
    api.add(Reply(Use("bash", job)), Reply("Started."))
    with launch("--mode", "bypass", *layout, "go") as user:
        user.see("Started.")
        user.see("Ready." if is_plain else "  Esc browse")
        user.until((tmp_path / "pid").exists)
        [old] = index.listings()
        user.send("/clear", ENTER)
        if is_plain:
            user.see("To go back")  # or the two lines would be one paste
        user.send("next", ENTER)
        user.see("Hello.")
        assert f"/resume {old.id}" in user.text
        assert not is_alive(int((tmp_path / "pid").read_text()))
        check_free(old.id)
        assert user.written.count(ENTER_ALTERNATE_SCREEN) == (0 if layout else 1)
        assert ("Started." in user.text) == bool(layout)
    assert len(api.requests[-1]["messages"]) == 1
    assert last_blocks(api.requests[-1])[-1]["text"] == "next"


@pytest.mark.parametrize(("layout", "choice"), [("--inline", ""), ("--plain", "1")])
def test_a_layout_that_prints_resumes_from_a_list(launch, tmp_path, layout, choice):
    store(tmp_path, *exchange("the first", "First answer."))
    with launch(layout) as user:
        user.see("Ready." if choice else "for keys")
        user.send("/resume", ENTER)
        user.see("Type its number" if choice else "type to search")
        user.send(choice + ENTER)
        user.see("First answer.")
        user.see("Ready." if choice else "for keys")
        user.send("more", ENTER)
        user.see("Hello.")
    assert len(index.listings()) == 1


@pytest.mark.parametrize("layout", [(), ("--plain",)])
def test_a_conversation_that_cannot_be_opened_leaves_the_user_in_this_one(
    launch, api, tmp_path, layout
):
    newer = store(tmp_path, *exchange("the other"))
    log = path_of(newer)
    log.write_bytes(log.read_bytes().replace(b'"version":1', b'"version":99', 1))
    ours = store(tmp_path, *exchange("the first", "First answer."))
    with launch("-r", ours.id, *layout) as user:
        user.see("Ready." if layout else "for keys")
        user.send(f"/resume {newer.id}", ENTER)
        user.see(f"Cannot open conversation {newer.id}")
        user.send("more", ENTER)
        user.see("Hello.")
    assert len(api.requests[0]["messages"]) == 3


def test_the_draft_and_the_theme_outlast_a_switch(launch, tmp_path):
    store(tmp_path, *exchange("the first", "First answer."))
    with launch("-c") as user:
        user.see("for keys")
        user.send("/theme light", ENTER)
        user.see("To keep it")
        user.send("half a thought", ESC)
        user.see("BROWSE")
        user.send(":clear", ENTER, " more")
        user.see("To go back")
        user.see("─\n❯ half a thought more\n")
        user.send(CTRL_C, "/theme", ENTER)
        user.see("light  in use")
        user.send("q/quit", ENTER)
        assert user.exit_code() == 0
        assert "First answer." in user.text
    with launch() as user:
        user.see("for keys")
        user.send("anew")
        user.see("─\n❯ anew\n")


def test_one_from_the_list_that_is_open_elsewhere_is_offered_as_a_fork(launch, tmp_path):
    held = Log.resume(store(tmp_path, *exchange("one", "First answer.")).id)
    with launch() as user:
        user.see("for keys")
        user.send("/resume", ENTER, ENTER)
        user.until(lambda: takes_answers(user, "y fork it"), "the dialog")
        user.send("y")
        user.see(f"a fork of {held.id}")
    held.close()


def test_a_replaced_tab_is_freed(launch, tmp_path):
    store(tmp_path, *exchange("the first", "First answer."))
    with launch("-c", command=(sys.executable, "-c", COUNTING_TABS)) as user:
        user.see("First answer.")
        user.send("more", ENTER)
        user.see("Hello.")
        user.see_no("interrupt")
        user.send("/clear", ENTER, "/clear", ENTER, "/clear", ENTER, "last", ESC)
        user.see("BROWSE")
        assert (tmp_path / "tabs").read_text() == "1"
