import asyncio
import os
import sys

import jiter
import pytest

from agentrepl.core.calls import Result, Status
from agentrepl.core.decision import Mode
from agentrepl.core.events import CallConfirming, CallFinished, CallStarted, Outcome
from tests.support.agent_rig import User, tool
from tests.support.mock_api import Reply, Use, last_blocks
from tests.support.stored import path_of, store

READ = Use("read", {"file_path": "a.txt"})


def edit(old, new, **arguments):
    return Use("edit", {"file_path": "a.txt", "old_string": old, "new_string": new, **arguments})


def bash(command):
    return Use("bash", {"command": command})


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a.txt").write_text("one\ntwo\n")
    return tmp_path / "a.txt"


async def test_neighbouring_reads_run_together_and_keep_their_place(start, api):
    together = asyncio.Barrier(2)

    async def look(context, name):
        await together.wait()
        return name

    tools = [tool("look", look, reads=["."]), tool("change", writes=["a"])]
    a, b, c, d = (Use("look", {"name": name}) for name in "abcd")
    async with start(
        Reply(a, b, Use("change"), c, d), Reply("."), tools=tools, mode=Mode.BYPASS
    ) as rig:
        await rig.ask()
    steps = ["(" if type(e) is CallStarted else ")" for e in rig.of(CallStarted | CallFinished)]
    assert "".join(steps) == "(())()(())"
    assert [block["content"] for block in last_blocks(api.requests[1])] == [*"ab", "ok", *"cd"]


async def test_two_edits_and_a_command_run_in_order(start, file):
    calls = Reply(READ, edit("one", "1"), edit("two", "2"), bash("cat a.txt"))
    user = User(True, True)
    async with start(calls, Reply("Done."), user=user) as rig:
        await rig.ask()
    assert file.read_text() == "1\n2\n"
    assert rig.results[3].shown.split() == ["1", "2"]
    assert user.requests[1].changes[0].hunks[0].lines == (" 1", "-two", "+2")


async def test_a_refusal_skips_what_does_more_than_read_and_ends_the_turn(start, api, file):
    calls = Reply(READ, edit("one", "1"), bash("touch b"), READ)
    async with start(calls, Reply("Ok."), user=User(False)) as rig:
        rig.agent.submit("go")
        ended = await rig.ask("queued")
        assert (ended.outcome, ended.unsent, len(api.requests)) == (Outcome.REFUSED, ("queued",), 1)
        await rig.ask("next")
    assert [(result.status, result.error) for result in rig.results] == [
        (Status.SUCCEEDED, ""),
        (Status.CANCELLED, "refused"),
        (Status.CANCELLED, "skipped after a refusal"),
        (Status.SUCCEEDED, ""),
    ]
    assert (os.listdir(file.parent), file.read_text()) == (["a.txt"], "one\ntwo\n")
    assert "refused" in last_blocks(api.requests[1])[1]["content"]


async def test_with_nobody_to_ask_a_call_is_blocked_and_the_model_goes_on(start, api, file):
    async with start(Reply(READ, edit("one", "1"), READ), Reply("Could not.")) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert [result.status for result in rig.results] == ["succeeded", "blocked", "succeeded"]
    assert rig.results[1].error == "needs approval: writes a.txt"
    assert "approval" in last_blocks(api.requests[1])[1]["content"]
    assert file.read_text() == "one\ntwo\n"


async def test_an_edit_that_would_fail_does_not_ask(start, file):
    async with start(Reply(READ, edit("absent", "1")), Reply("Oh."), user=User()) as rig:
        await rig.ask()
    assert rig.results[1].status is Status.FAILED
    assert not rig.of(CallConfirming)


async def test_the_question_names_the_folder_that_a_command_will_run_in(start):
    user = User(True, True)
    async with start(
        Reply(bash("mkdir sub; cd sub"), bash("touch a")), Reply("."), user=user
    ) as rig:
        await rig.ask()
    assert [request.folder for request in user.requests] == ["", "sub"]


async def test_a_path_is_judged_after_the_calls_before_it(start, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "private"
    outside.write_text("private")
    user = User(True, False)
    async with start(Reply(bash(f"ln -s {outside} a.txt"), READ), user=user) as rig:
        await rig.ask()
    assert "outside the workspace" in user.requests[1].decision.reason


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        (Use("launch", {}), "no tool called `launch`"),
        (Use("read", {}), "file_path"),
        (Use("multi_edit", {"file_path": "a.txt", "edits": "one"}), "edits"),
        (edit("o", "0", replace_all="false"), "2"),
        (Use("read", '{"file_path": "a.txt"'), "valid JSON"),
        (Use("read", '["a.txt"]'), "valid JSON"),
        (Use("read", '{"file_path": "a.txt", "limit": 1e999}'), "valid JSON"),
        (Use("read", "[" * 5000, delta_size=5000), "valid JSON"),
        (Use("read", '{"limit":' + "[" * 100 + "]" * 100 + "}"), "100 levels"),
        (edit("one", "\ud83d"), "lone surrogate"),
    ],
)
async def test_a_faulty_call_gets_an_error_that_names_the_fault(start, api, file, call, fault):
    async with start(Reply(READ, call), Reply("Oh."), mode=Mode.BYPASS) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    result = last_blocks(api.requests[1])[1]
    assert result["is_error"]
    assert fault in result["content"]
    assert file.read_text() == "one\ntwo\n"


@pytest.mark.skipif(sys.platform == "darwin", reason="its file systems refuse such a name")
async def test_a_bad_name_or_half_a_character_leaves_requests_and_log_valid(start, api, tmp_path):
    (tmp_path / os.fsdecode(b"r\xe9s.txt")).touch()
    calls = Reply(Use("glob", {"pattern": "*.txt"}), Use("read", {"file_path": "\ud83d"}))
    async with start(calls, Reply("Done.")) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert last_blocks(api.requests[1])[0]["content"] == "r\ufffds.txt"
    log = path_of(store(tmp_path, *(event for event in rig.events if event.is_durable)))
    records = [jiter.from_json(line) for line in log.read_bytes().splitlines()]
    assert [each["type"] for each in records].count("call_finished") == 2


async def test_a_tool_that_crashes_or_returns_odd_text_fails_alone(start, api):
    async def crash(context):
        raise ZeroDivisionError("by\nzero")

    async def odd(context):
        return os.fsdecode(b"r\xe9s.txt")

    async def mute(context):
        return Result.failed("")

    tools = [tool(run.__name__, run) for run in (crash, odd, mute)]
    async with start(Reply(*(Use(spec.name) for spec in tools)), Reply("."), tools=tools) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert rig.results[0].error == "ZeroDivisionError: by zero"
    assert last_blocks(api.requests[1])[1]["content"] == "r\ufffds.txt"
