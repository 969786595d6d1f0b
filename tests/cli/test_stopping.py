"""However a command is stopped, its EXIT trap may finish, and a second Ctrl-C kills it."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from agentrepl.tools.shell import process, reaper
from tests.support.context import ToolContext, is_alive, until
from tests.support.mock_api import MockApi, Reply, Use
from tests.support.pty import in_terminal
from tests.support.screen import CTRL_C, ENTER
from tests.support.warm import patched

# The trap prints, and then waits for the test to let it put the file back. The child says that it
# has started, because one that bash is still forking would miss TERM.
SCRIPT = """
trap 'echo restoring; touch trapped; until [ -e go ]; do sleep 0.01; done; mv aside .env' EXIT
mv .env aside
sh -c 'echo $PPID >pid; exec sleep 99'
"""
# With this, a test passes only if something other than the end of the grace period kills.
PATIENT_COMMAND = patched("from agentrepl.tools.shell import reaper; reaper.GRACE_SECONDS = 999")


@pytest.fixture
def project(tmp_path):
    (tmp_path / ".env").write_text("A=1\n")
    (tmp_path / "script.sh").write_text(SCRIPT)
    yield tmp_path
    (tmp_path / "go").touch()


@pytest.fixture
async def tools(project, monkeypatch):
    monkeypatch.setattr(reaper, "GRACE_SECONDS", 999)
    context = ToolContext(project)
    yield context
    context.put("go")
    await context.state.aclose()


def has_started(project):
    return (project / "pid").exists() and (project / "pid").read_text()


@contextmanager
def running_script(project, *arguments, **call):
    answers = Reply(Use("bash", {"command": "bash script.sh", **call})), Reply("Started.")
    with (
        MockApi(*answers) as api,
        in_terminal(
            *("--mode", "bypass", *arguments, "go"),
            folder=project,
            environment=api.environment,
            command=PATIENT_COMMAND,
        ) as user,
    ):
        user.until(lambda: has_started(project))
        yield user


async def test_an_interrupt_returns_before_the_trap_ends_and_the_state_waits_for_it(tools):
    call = asyncio.create_task(tools.call("bash", command="bash script.sh"))
    await until(lambda: has_started(tools.root))
    call.cancel()
    with suppress(asyncio.CancelledError):
        await call
    await until((tools.root / "trapped").exists)
    waiting = asyncio.create_task(tools.state.child().wait_for_stopping())
    await asyncio.sleep(0)
    assert not waiting.done()
    tools.put("go")
    await waiting
    assert (tools.root / ".env").read_text() == "A=1\n"


@pytest.mark.parametrize("how", ["timeout", "bash_kill"])
async def test_a_call_that_stops_a_command_says_so_and_gives_what_its_trap_printed(tools, how):
    if how == "timeout":
        call = tools.call("bash", command="bash script.sh", timeout=1500)
    else:
        await tools.call("bash", command="bash script.sh", run_in_background=True)
        await until(lambda: has_started(tools.root))
        call = tools.call("bash_kill", id="job1")
    stopping = asyncio.create_task(call)
    await until(lambda: tools.live and "Waiting for it to stop" in tools.live[-1].tail)
    tools.put("go")
    assert "restoring" in (await stopping).text
    assert (tools.root / ".env").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
async def test_term_reaches_a_child_that_bash_is_just_starting(tmp_path, monkeypatch):
    monkeypatch.setattr(reaper, "GRACE_SECONDS", 999)
    monkeypatch.setattr(process, "_FORKING_SECONDS", 999)
    for _ in range(30):
        child = process.start(["bash", "-c", "trap : EXIT; echo; sleep 99; :"], cwd=tmp_path)
        try:
            await child.read()
            await asyncio.wait_for(child.end(), 30)
        finally:
            child.kill()
            child.close()
        assert child.exit.code == 128 + signal.SIGTERM


async def test_a_shell_that_never_waits_still_gets_term(tmp_path):
    child = process.start(["bash", "-c", "echo; while :; do :; done"], cwd=tmp_path)
    await child.read()
    await child.end()
    child.close()
    assert child.exit.code == 128 + signal.SIGTERM


async def test_a_suspended_command_is_woken_to_run_its_trap(tools):
    await tools.call("bash", command="bash script.sh", run_in_background=True)
    await until(lambda: has_started(tools.root))
    reaper.signal_groups(tools.started[0].groups(), signal.SIGSTOP)
    tools.put("go")
    await tools.state.aclose()
    assert (tools.root / ".env").exists()


def test_the_screen_is_free_while_the_trap_runs(project):
    with running_script(project) as user:
        user.send(CTRL_C)
        user.until((project / "trapped").exists)
        user.see_no("to interrupt")
        user.send("still here")
        user.see("still here")
        (project / "go").touch()
        user.until((project / ".env").exists)


@pytest.mark.parametrize("arguments", [(), ("--inline",), ("--plain",), ("-p",)])
def test_a_second_ctrl_c_kills(project, arguments):
    def press():
        if arguments in ((), ("--inline",)):
            user.send(CTRL_C)
        else:
            user.process.send_signal(signal.SIGINT)

    with running_script(project, *arguments) as user:
        press()
        user.until((project / "trapped").exists)
        press()
        user.until(lambda: not is_alive(int(has_started(project))))
    assert not (project / ".env").exists()


@pytest.mark.parametrize("is_patient", [True, False])
def test_quitting_gives_the_terminal_back_and_then_waits(project, is_patient):
    with running_script(project, run_in_background=True) as user:
        user.see("Started.")
        user.send("/quit", ENTER)
        user.see("Waiting for a command to stop. Ctrl-C kills it.")
        assert user.is_restored
        if is_patient:
            (project / "go").touch()
        else:
            user.send(CTRL_C)
        assert user.exit_code() == 0
    assert (project / ".env").exists() == is_patient


async def test_after_kill_9_a_trap_that_prints_still_finishes(project):
    with MockApi(Reply(Use("bash", {"command": "bash script.sh"}))) as api:
        command = [*PATIENT_COMMAND, "--mode", "bypass", "-p", "go"]
        environment = {**os.environ, **api.environment}
        with subprocess.Popen(
            command, cwd=project, env=environment, stdin=subprocess.DEVNULL
        ) as agent:
            await until(lambda: has_started(project))
            agent.kill()
    await until((project / "trapped").exists)
    (project / "go").touch()
    await until((project / ".env").exists)
