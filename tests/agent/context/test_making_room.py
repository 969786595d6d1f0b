"""Leaving results out, clearing, clipping, and what a compaction keeps, on all three APIs."""

import asyncio
import base64
import json
import time
from contextlib import closing
from itertools import pairwise

import pytest

from agentrepl.agent import event_stream
from agentrepl.core.calls import Media, Result, Status
from agentrepl.core.decision import Mode
from agentrepl.core.events import (
    CallFinished,
    Compacted,
    ContextEdited,
    ContextResized,
    ModelChanged,
    Noticed,
    Outcome,
    ResultsClipped,
    ResultsLeftOut,
    TextDelta,
    UserRan,
)
from agentrepl.core.session import ShellCommand
from agentrepl.model.history import History
from agentrepl.store.log import Log
from agentrepl.tools.registry import BUILT_IN_TOOLS
from tests.support.agent_rig import Rig, tool
from tests.support.files import write
from tests.support.media import image
from tests.support.mock_api import Gate, Reply, Text, Thinking, Use
from tests.support.providers import CHAT, GATEWAY, RESPONSES, history_of, providers

__all__ = ["providers"]

IMAGE = Media("image/png", base64.b64encode(image()).decode())
OTHER_MODELS = {
    GATEWAY: "gateway:claude-sonnet-5-6",
    RESPONSES: "openai:gpt-6.2-mini",
    CHAT: "work:gpt-6.2-mini",
}
every_api = pytest.mark.parametrize("name", [GATEWAY, RESPONSES, CHAT])


async def _pour(context, word, size=0, letters="ab"):
    return f"<{word}>{letters * (size // len(letters))}</{word}>"


async def _picture(context):
    return Result(Status.SUCCEEDED, "A picture.", media=(IMAGE,))


async def _same(context, call_id):
    return Result(Status.SUCCEEDED, "As before.", refers_to=call_id)


TOOLS = [tool("pour", _pour), tool("picture", _picture), tool("same", _same), *BUILT_IN_TOOLS]


def pour(word, size=0, **more):
    return Reply(Thinking(f"About {word}."), Use("pour", {"word": word, "size": size}), **more)


def done(**more):
    return Reply(Thinking("So."), "Done.", **more)


def ids(rig):
    return [event.call_id for event in rig.of(CallFinished)]


@pytest.fixture
def name():
    return GATEWAY


@pytest.fixture
def api(providers, name):
    return providers.mock(name)


@pytest.fixture
def start(providers, api, name, tmp_path):
    def make(*answers, settings=None, **more):
        api.add(*answers)
        return Rig(providers.model(name, **settings or {}), tmp_path, tools=TOOLS, **more)

    return make


async def ask(rig, text="go"):
    assert (await rig.ask(text)).outcome is Outcome.DONE


def parts(body):
    """A request as the cache reads it."""
    head = [body.get(key) for key in ("model", "tools", "system", "instructions")]
    return [head, *(body.get("messages") or body["input"])]


def extends(before, after):
    return parts(after)[: len(parts(before))] == parts(before)


@every_api
async def test_a_result_is_left_out_and_put_back_across_a_resume(start, api, tmp_path):
    first = Reply(Thinking("Hm."), Use("pour", {"word": "one"}), Use("picture", {}))
    with closing(Log()) as log:
        async with start(first, pour("two"), done(), done(), log=log) as rig:
            await ask(rig)
            rig.agent.submit(ShellCommand("echo my$((6 * 7))"))
            await rig.idle()
            one, picture, two, _ = ids(rig)
            own = rig.of(UserRan)[0].call_id
            rig.agent.context.leave_out([one, picture, own])
            assert [rig.agent.history.is_sent(each) for each in (one, two)] == [False, True]
            await ask(rig)
            rig.agent.context.put_back([picture, own])
            rig.agent.context.leave_out([two])
    with closing(Log.resume(log.id)) as log:
        async with start(done(), log=log) as rig:
            await ask(rig)
    marks = "<one>", IMAGE.data, "<two>", "my42"
    without, resumed = map(history_of, api.requests[-2:])
    assert [mark in without for mark in marks] == [False, False, True, False]
    assert [mark in resumed for mark in marks] == [False, True, False, True]
    assert without.count("The user left this result out") == 3


@pytest.mark.parametrize("name", [GATEWAY])
@pytest.mark.parametrize("is_settled", [True, False])
async def test_a_resumed_history_is_folded_between_keys_and_at_first_only_for_its_size(
    start, api, monkeypatch, is_settled
):
    with closing(Log()) as log:
        async with start(pour("one"), done(), done(), log=log) as rig:
            await ask(rig)
            rig.agent.context.leave_out(ids(rig))
            if is_settled:
                await ask(rig)
    folded, apply, loop = [], History.apply, asyncio.get_running_loop()

    def apply_and_press(history, event):
        if event.seq and event.seq <= log.past.last_seq:
            folded.append("event")
            loop.call_soon(folded.append, "key")
        apply(history, event)

    monkeypatch.setattr(event_stream, "_SLICE_SECONDS", 0)
    with closing(Log.resume(log.id)) as log:
        monkeypatch.setattr(History, "apply", apply_and_press)
        async with start(done(), log=log) as rig:
            assert (not folded, not rig.of(ContextResized)) == (is_settled, is_settled)
            await ask(rig)
        assert folded == ["event", "key"] * len(log.past.events)
    assert "<one>" not in history_of(api.requests[-1])


@every_api
async def test_a_choice_made_during_a_request_waits_for_the_next(start, api):
    slow = Reply(Thinking("Slowly."), Text("Well", gate := Gate()), Use("pour", {"word": "two"}))
    async with start(pour("one"), slow, pour("three"), done()) as rig:
        rig.agent.submit("go")
        await gate.reached()
        rig.agent.context.leave_out(ids(rig))
        gate.open()
        assert (await rig.idle()).outcome is Outcome.DONE
    assert ["<one>" in history_of(body) for body in api.requests] == [False, True, False, False]
    assert "About three." in history_of(api.requests[-1])
    assert "<one>" not in json.dumps(rig.replay())


@every_api
async def test_the_prefix_changes_only_at_a_clearing_a_compaction_or_another_model(
    start, providers, api, name, tmp_path
):
    write(tmp_path, {"AGENTS.md": "Be kind.", "sub/AGENTS.md": "Be quick.", "sub/a.txt": "a"})
    todos = Use("todo_write", {"todos": [{"content": "Pour", "status": "pending"}]})
    cut = Reply(Thinking("Hm."), Text("Half", Gate()))
    answers = [Reply(Use("read", {"file_path": "sub/a.txt"}), todos), done(), cut, done()]
    answers += [pour("old", 300_000), *map(pour, "abcdefgh"), done(), Reply("S"), done(), done()]
    with closing(Log()) as log:
        async with start(*answers, log=log, system=None, reads_instructions=True) as rig:
            agent = rig.agent
            await ask(rig)
            agent.modes.set_mode(Mode.PLAN)
            write(tmp_path, {"AGENTS.md": "Be brief."})
            agent.context.leave_out(ids(rig))
            agent.context.put_back(ids(rig))
            agent.submit("more")
            await rig.see(TextDelta, len(rig.of(TextDelta)) + 1)
            await rig.interrupt()
            agent.modes.set_mode(Mode.ASK)
            agent.submit(ShellCommand("echo hello"))
            await ask(rig, "see @sub/a.txt")
            await ask(rig)
            agent.context.compact()
            await rig.idle()
            await ask(rig)
            agent.models.set_model(OTHER_MODELS[name])
            await ask(rig)
    with closing(Log.resume(log.id)) as log:
        api.add(done())
        model = providers.model(OTHER_MODELS[name])
        async with Rig(
            model, tmp_path, tools=TOOLS, log=log, system=None, reads_instructions=True
        ) as resumed:
            await ask(resumed)
    changed = [at for at, pair in enumerate(pairwise(api.requests), 1) if not extends(*pair)]
    assert (changed, len(api.requests)) == ([13, 15, 16], 18)
    causes = rig.of(ResultsLeftOut | ContextEdited | Compacted | ModelChanged)[1:]
    assert list(map(type, causes)) == [ResultsLeftOut, ContextEdited, Compacted, ModelChanged]


@pytest.mark.parametrize(
    ("pause", "settings", "is_cleared"),
    [
        (200, {}, False),
        (400, {}, True),
        (400, {"cache_ttl": "1h"}, False),
        (400, {"clear_results": False}, False),
    ],
)
async def test_a_little_is_cleared_only_once_the_cache_has_expired(
    start, api, monkeypatch, pause, settings, is_cleared
):
    answers = pour("tiny", 100), pour("old", 70_000), pour("new", 70_000), *map(pour, "abcdef")
    answers += done(), done(), done()
    async with start(*answers, settings=settings) as rig:
        await ask(rig)
        real = time.time
        monkeypatch.setattr(time, "time", lambda: real() + pause)
        await ask(rig)
        rig.agent.context.put_back(ids(rig))
        monkeypatch.setattr(time, "time", lambda: real() + 2 * pause)
        await ask(rig)
    after_pause, put_back = map(history_of, api.requests[-2:])
    kept = [f"<{word}>" in after_pause for word in ("tiny", "old", "new")]
    assert (kept, "<old>" in put_back) == ([True, not is_cleared, True], True)
    notices = [each.text[:35] for each in rig.of(Noticed)]
    assert notices == ["Cleared 1 old result (about 17,502 "] * is_cleared
    mark = {"type": "ephemeral"} | ({"ttl": "1h"} if "cache_ttl" in settings else {})
    assert api.requests[0]["cache_control"] == api.requests[0]["system"][0]["cache_control"] == mark


async def test_clearing_comes_before_a_summary_and_spares_what_a_recent_result_points_to(
    start, api
):
    def point(_):
        return Reply(Use("same", {"call_id": ids(rig)[0]}))

    answers = [pour(f"n{n}", 16_000) for n in range(6)]
    answers += [point, pour("last", 16_000), done()]
    async with start(*answers, settings={"context_window": 36_000}) as rig:
        await ask(rig)
    (clearing,) = rig.of(ResultsLeftOut)
    assert (clearing.call_ids, rig.of(Compacted)) == (tuple(ids(rig)[1:6]), [])
    assert all(word in history_of(api.requests[-1]) for word in ("<n0>", "As before.", "<last>"))


async def test_a_result_never_points_to_one_that_is_gone(start, api):
    def point(_):
        return Reply(Use("same", {"call_id": ids(rig)[0]}))

    async with start(pour("one", 9000), point, done(), done(), done(), Reply("S"), done()) as rig:
        await ask(rig)
        for choose in (rig.agent.context.leave_out, rig.agent.context.put_back):
            choose(ids(rig)[:1])
            await ask(rig)
        rig.agent.context.compact()
        await rig.idle()
        await ask(rig)
    sent = [history_of(api.requests[at]) for at in (2, 3, 4, 6)]
    assert ["As before." in each for each in sent] == [True, False, True, False]
    assert ["you no longer have" in each for each in sent] == [False, True, False, True]


@every_api
@pytest.mark.parametrize("letters", ["ab", '漢"\n'])
async def test_a_batch_takes_at_most_half_of_the_room_that_is_left(start, api, letters):
    sizes = {"small": 2000, "large": 200_000, "larger": 400_000}
    calls = [Use("pour", {"word": w, "size": n, "letters": letters}) for w, n in sizes.items()]
    first = Reply(Thinking("Hm."), *calls, usage={"input_tokens": 60_000})
    async with start(first, done(), done(), settings={"context_window": 120_000}) as rig:
        await ask(rig)
        assert list(map(rig.agent.history.is_sent, ids(rig))) == [True, False, False]
        await ask(rig)
    _, clipped, later = api.requests
    blocks = [block for message in rig.replay() for block in message["content"]]
    size = len(json.dumps(blocks, ensure_ascii=False).encode())
    assert 29_000 < size // 4 < 30_300
    assert all(f"</{word}>" in history_of(clipped) for word in sizes)
    assert (len(rig.of(ResultsClipped)), rig.of(Compacted)) == (1, [])
    assert extends(clipped, later)
    assert "the start and end of 2 results" in rig.of(Noticed)[0].text


@every_api
async def test_compaction_keeps_recent_messages_todos_commands_and_skills(start, api, tmp_path):
    skill = "---\ndescription: Pours.\n---\n"
    files = {f".claude/skills/{each}/SKILL.md": f"{skill}Pour {each}." for each in ("tea", "oil")}
    write(tmp_path, {".claude/commands/ship.md": "Ship $ARGUMENTS, in nine steps.", **files})
    todos = [
        {"content": "Step one", "status": "completed"},
        {"content": "Two", "status": "pending"},
    ]
    loads = [Use("skill", {"name": each}) for each in ("tea", "oil")]
    answers = [Reply(*loads, Use("todo_write", {"todos": todos})), pour("old", 40_000)]
    answers += [pour("recent"), pour("unseen", usage={"input_tokens": 190_000}), Reply("S1")]
    answers += [pour("long", 9000), done(), Reply("S2"), done()]
    settings = {"context_window": 200_000}
    async with start(*answers, settings=settings, reads_instructions=True) as rig:

        def leave_out_oil(event):
            if isinstance(event, CallFinished) and "Pour oil." in event.result.text:
                rig.agent.context.leave_out([event.call_id])

        rig.on_event = leave_out_oil
        await rig.agent.commands.load()
        await ask(rig, "/ship the fix")
        rig.agent.context.compact()
        await rig.idle()
        await ask(rig)
    first, second = history_of(api.requests[5]), history_of(api.requests[8])
    for kept in (
        "Ship the fix, in nine steps.",
        "Pour tea.",
        "[completed] Step one",
        "[pending] Two",
    ):
        assert (first.count(kept), second.count(kept)) == (1, 1)
    words = "<old>", "<recent>", "<unseen>", "Pour oil.", "About recent."
    assert [word in first for word in words] == [False, True, True, False, False]
    assert "S1" not in second


async def test_compaction_keeps_the_plan_that_the_user_edited(start, api):
    async with start(done(), done(), Reply("S"), done()) as rig:
        await ask(rig)
        rig.agent.context.replace_plan("1. Pour less.")
        await ask(rig)
        rig.agent.context.compact()
        await rig.idle()
        await ask(rig)
    assert "1. Pour less." in rig.of(Compacted)[0].summary
    assert history_of(api.requests[-1]).count("1. Pour less.") == 1


async def test_a_file_whose_read_was_left_out_is_not_overwritten_unread(start, tmp_path):
    write(tmp_path, {"a.txt": "mine"})
    reads = Reply(Use("read", {"file_path": "a.txt"}), Use("read", {"file_path": "a\0"}))
    overwrite = Reply(Use("write", {"file_path": "a.txt", "content": "from memory"}))
    async with start(reads, done(), overwrite, done(), mode=Mode.EDITS) as rig:
        await ask(rig)
        rig.agent.context.leave_out(ids(rig))
        await ask(rig)
    assert (rig.results[-1].status, (tmp_path / "a.txt").read_text()) == (Status.FAILED, "mine")
