"""An unexpected exception gives the terminal back, keeps the conversation and says how to go on."""

import re
import signal
import subprocess
import sys

import pytest

from agentrepl.core.events import PromptSent, ResponseFinished
from agentrepl.core.fs.folders import state_folder
from agentrepl.store import index
from tests.support.mock_api import MockApi, Reply
from tests.support.pty import in_terminal
from tests.support.screen import ENTER
from tests.support.stored import events_in, exchange, path_of, store
from tests.support.warm import patched

BREAK = """
from {module} import {owner} as owner
sound = owner.{method}
def broken(*arguments, **more):
    import os
    return 1 / 0 if os.path.exists("break") else sound(*arguments, **more)
owner.{method} = broken
"""
LOADING = "agentrepl.agent.session LocalSession open"
TASK = "agentrepl.store export_files check_destination"
# What breaks, and the keys that reach it.
FAULTS = {
    "full task": (TASK, "/export md" + ENTER),
    "full loading": (LOADING, None),
    "inline frame": ("agentrepl.ui.screen.prompt.draft Draft draw", "x"),
    "plain key": ("agentrepl.ui.commands.table Commands is_command", "more" + ENTER),
    "plain task": (TASK, "/export md" + ENTER),
    "plain loading": ("agentrepl.agent.session LocalSession warm_up", None),
    "print frame": ("agentrepl.cli.script_events Translator on_event", None),
}
FLAGS = {"full": [], "inline": ["--inline"], "plain": ["--plain"], "print": ["-p", "more"]}


@pytest.mark.parametrize("name", FAULTS)
def test_a_crash(tmp_path, name):
    log = store(tmp_path, *exchange("the first", "First answer."))
    (target, keys), flags = FAULTS[name], FLAGS[name.split()[0]]
    code = BREAK.format(**dict(zip(("module", "owner", "method"), target.split(), strict=True)))
    if keys is None:
        (tmp_path / "break").touch()
    with (
        MockApi(otherwise=Reply("Hello.")) as api,
        in_terminal(
            "-c",
            *flags,
            folder=tmp_path,
            environment=api.environment,
            size=(250, 24),
            command=patched(code),
        ) as user,
    ):
        if keys:
            user.until(lambda: re.search("Esc browse|Ready", user.text), "it start")
            (tmp_path / "break").touch()
            user.send(keys)
        assert user.exit_code() == 1
        assert user.is_restored
        errors = state_folder() / "errors.log"
        assert [line for line in user.lines if line][-2:] == [
            "agentrepl: Internal error (ZeroDivisionError: division by zero). "
            f"The traceback is in {errors}; please report it.",
            f"agentrepl: To resume: cd {tmp_path} && agentrepl -r {log.id}",
        ]
        assert "Traceback" not in user.text
    assert "in broken" in errors.read_text()
    assert events_in(path_of(log), PromptSent)[0].text == "the first"
    assert events_in(path_of(log), ResponseFinished)[0].text == "First answer."
    assert [each.id for each in index.listings()] == [log.id]


def test_a_ctrl_c_too_many_while_it_exits_is_no_crash():
    code = """
import os, signal, threading, time
def late():
    threading.main_thread().join()
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(30)
threading.Thread(target=late).start()
from agentrepl.cli import main
main()
"""
    done = subprocess.run([sys.executable, "-c", code, "list"], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (-signal.SIGINT, False)
    assert not (state_folder() / "errors.log").exists()
