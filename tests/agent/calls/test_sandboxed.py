import os
import threading

import pytest

from agentrepl.core.calls import Status
from agentrepl.core.decision import Mode
from agentrepl.core.events import CallConfirming, CallStarted, Noticed, Outcome
from agentrepl.policy.sandbox.bubblewrap import Sandbox
from tests.support.agent_rig import User
from tests.support.context import until
from tests.support.mock_api import Reply, Use, last_blocks
from tests.support.sandbox import skip_without_sandbox
from tests.support.settings_files import save


def bash(command):
    return Use("bash", {"command": command})


@pytest.fixture
def home(tmp_path):
    """`sh ../job` writes here, which the policy cannot tell beforehand."""
    skip_without_sandbox()
    save(tmp_path / "job", 'echo x > "$HOME/made"')
    (tmp_path / "sub").mkdir()
    return os.environ["HOME"]


ESCAPE = bash("cd sub && sh ../job")


async def test_auto_runs_a_command_unasked_and_the_folder_carries_over(start, home, tmp_path):
    calls = Reply(bash("cd sub; touch a"), bash("touch b; false"))
    async with start(calls, Reply("."), mode=Mode.AUTO, user=User()) as rig:
        await rig.ask()
    assert sorted(os.listdir(tmp_path / "sub")) == ["a", "b"]
    assert all(event.permit.is_sandboxed for event in rig.of(CallStarted))


@pytest.mark.parametrize("end", ["interrupted", "cannot start", "ends at once"])
async def test_a_command_that_never_enters_the_sandbox_holds_no_placeholder(
    start, home, tmp_path, monkeypatch, end
):
    wrap, is_held, may_go_on = Sandbox.wrap, threading.Event(), threading.Event()

    def spoiled(self, argv, **options):
        wrapped = wrap(self, argv, **options)
        if "touch a" not in argv:
            return wrapped
        assert (tmp_path / ".envrc").exists()
        is_held.set()
        if end == "interrupted":
            may_go_on.wait(30)
        return ["/no/such/program" if end == "cannot start" else "false", *wrapped[1:]]

    monkeypatch.setattr(Sandbox, "wrap", spoiled)
    async with start(Reply(bash("touch a")), Reply("."), mode=Mode.AUTO, user=User()) as rig:
        rig.agent.submit("go")
        await until(is_held.is_set)
        if end == "interrupted":
            await rig.interrupt()
            may_go_on.set()
        await until(lambda: not (tmp_path / ".envrc").exists())


async def test_what_the_sandbox_stopped_runs_again_outside_after_a_yes(start, home):
    user = User(True)
    async with start(Reply(ESCAPE), Reply("."), mode=Mode.AUTO, user=user) as rig:
        await rig.ask()
    [request] = user.requests
    assert request.sandbox_stop and not request.decision.verdict.runs_unasked
    assert not (request.decision.is_sandboxed or request.decision.proposals or request.folder)
    assert [event.permit.is_sandboxed for event in rig.of(CallStarted)] == [True, False]
    assert rig.results[0].status is Status.SUCCEEDED and "made" in os.listdir(home)


@pytest.mark.parametrize("answers", [[False], None])
async def test_without_a_yes_the_sandboxed_result_stands(start, api, home, answers):
    user = answers and User(*answers)
    async with start(Reply(ESCAPE), Reply("."), mode=Mode.AUTO, user=user) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert rig.results[0].status is Status.FAILED and "made" not in os.listdir(home)
    assert "ran in a sandbox" in last_blocks(api.requests[1])[0]["content"]


async def test_an_interrupt_at_the_question_keeps_the_sandboxed_result(start, home):
    async with start(Reply(ESCAPE), mode=Mode.AUTO, user=User()) as rig:
        rig.agent.submit("go")
        await rig.see(CallConfirming)
        await rig.interrupt()
    assert rig.results[0].facts.exit_code


async def test_without_a_sandbox_auto_says_so_once_and_asks(start, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    async with start(Reply(bash("make")), user=User(False)) as rig:
        rig.agent.modes.set_mode(Mode.AUTO)
        await rig.see(Noticed)
        rig.agent.modes.set_mode(Mode.ASK)
        rig.agent.modes.set_mode(Mode.AUTO)
        assert (await rig.ask()).outcome is Outcome.REFUSED
    [notice] = rig.of(Noticed)
    assert "no sandbox" in notice.text


async def test_an_interrupted_command_runs_its_exit_trap_in_the_sandbox(start, home, tmp_path):
    save(tmp_path / "trap.sh", "trap 'sleep 0.2; echo a; touch after' EXIT; touch before; sleep 99")
    async with start(Reply(bash("bash trap.sh")), mode=Mode.AUTO, user=User()) as rig:
        rig.agent.submit("go")
        await until((tmp_path / "before").exists)
        await rig.interrupt()
    assert rig.of(CallStarted)[0].permit.is_sandboxed
    assert (tmp_path / "after").exists()
