"""Conversations and subagents that share a folder: who waits, and whose each change is."""

import pytest

from agentrepl.core.decision import Mode
from agentrepl.core.events import CallFinished, CallPrinted, CallWaiting, ModelTold, Noticed
from agentrepl.core.fs import atomic
from agentrepl.core.fs.folders import state_folder
from agentrepl.model.scripted import Reply, ScriptedModel, Use
from agentrepl.tools.registry import BUILT_IN_TOOLS
from agentrepl.undo.retention import project_objects
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.text.fragments import plain
from agentrepl.view.transcript.transcript import Transcript
from tests.support.acp_rig import AcpRig, FakeAgent
from tests.support.agent_rig import Rig, tool
from tests.support.fake_acp_agent import run


class Neighbour(Rig):
    """Makes the calls that `calls` has for each prompt, its subagents' included."""

    def __init__(self, root, *tools, **calls):
        def script(messages):
            texts = (getattr(block, "text", "") for block in messages[-1].blocks)
            return next((Reply(calls=calls.pop(t)) for t in texts if t in calls), Reply("."))

        super().__init__(
            ScriptedModel(script),
            root,
            tools=[*BUILT_IN_TOOLS, *tools],
            mode=Mode.BYPASS,
            snapshots=project_objects(root),
            meets_neighbours=True,
        )

    def _check(self):
        self.events = [event for event in self.events if event.seq]  # a notice is not stored
        super()._check()

    def changes(self):
        found = (change for each in self.of(CallFinished) for change in each.result.facts.changes)
        return [(change.path, change.is_uncertain) for change in found]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "app/sub").mkdir(parents=True)
    return tmp_path / "app"


def held(root, first):
    """A command that writes, and then runs until `release`."""
    wait = f"until [ -e {root}.go ]; do sleep 0.01; done"
    return Use("bash", {"command": f"{first}; echo ready; sh -c '{wait}'"})


def release(root):
    root.with_suffix(".go").touch()


def write(name):
    return Use("write", {"file_path": name, "content": "x\n"})


def shown_summaries(events):
    transcript, registry = Transcript(lambda _: False), Registry()
    for event in events:
        transcript.apply(event)
    return " ".join(plain(registry.view(row.call).summary) for row in transcript.rows.values())


def task(name):
    return Use("task", {"description": name, "prompt": name})


async def test_each_says_once_that_the_other_is_there_and_leaves_nothing_behind(root):
    async with Neighbour(root) as first:
        async with Neighbour(root.parent / "elsewhere"):
            await first.ask()
        assert not first.of(Noticed)
        async with Neighbour(root / "sub") as second:
            await first.ask()
            await first.see(Noticed)
            for rig in (first, second, first, second):
                await rig.ask()
            for rig in (first, second):
                assert ["Another conversation" in each.text for each in rig.of(Noticed)] == [True]
                assert sum("Another conversation" in e.text for e in rig.of(ModelTold)) == 1
    assert not list((state_folder() / "open").iterdir())


@pytest.mark.parametrize("call", [write("theirs"), Use("bash", {"command": "echo x > theirs"})])
async def test_a_command_neither_claims_nor_undoes_what_a_neighbour_wrote_meanwhile(root, call):
    async with Neighbour(root, go=[held(root, "echo x > mine")]) as slow:
        slow.agent.submit("go")
        await slow.see(CallPrinted)
        async with Neighbour(root / "sub", go=[call]) as other:  # it has left by the end
            await other.ask()
        release(root)
        await slow.idle()
        assert (slow.changes(), other.changes()) == ([("mine", False)], [("theirs", False)])
        undo = slow.agent.undo
        await undo.apply(await undo.plan_undo([slow.of(CallFinished)[0].call_id]))
    assert [each.name for each in root.rglob("*") if each.is_file()] == ["theirs"]


async def test_a_command_does_not_claim_what_another_agent_wrote_without_being_held(root):
    fake = FakeAgent([run("echo x > theirs", "just"), ["wait_for_cancel"]])
    async with (
        Neighbour(root, go=[held(root, "./build")]) as slow,
        AcpRig(fake, root, meets_neighbours=True) as other,
    ):
        slow.agent.submit("go")
        await slow.see(CallPrinted)
        other.agent.submit("go")
        await other.see(CallFinished)
        release(root)
        await slow.idle()
        await other.interrupt()
        assert slow.changes() == [("theirs", True)]


async def test_a_command_does_not_claim_the_temporary_file_of_a_write_under_way(root):
    async with Neighbour(root, go=[held(root, "touch mine")]) as rig:
        rig.agent.submit("go")
        await rig.see(CallPrinted)
        with atomic.swapping(root / "sub/theirs") as temporary:
            temporary.write_text("x")
            release(root)
            await rig.idle()
    assert rig.changes() == [("mine", False)]


async def test_what_either_of_two_commands_may_have_written_is_claimed_by_neither(root):
    quick = Use("bash", {"command": "echo touch xa | xargs env"})
    async with (
        Neighbour(root, go=[held(root, "./build")]) as slow,
        Neighbour(root, go=[quick]) as other,
    ):
        slow.agent.submit("go")
        await slow.see(CallPrinted)
        await other.ask()
        release(root)
        await slow.idle()
    assert slow.changes() == other.changes() == [("xa", True)]


async def test_an_edit_passes_an_unrelated_command_and_any_wait_has_its_reason(root):
    async def once_it_runs(_):
        await rig.see(CallPrinted)

    later = {"edit": write("other"), "same": write("sub/x"), "run": held(root, "touch last")}
    calls = {name: [Use("pause"), call] for name, call in later.items()}
    calls |= {"go": [*map(task, ("slow", *later))], "slow": [held(root, "touch mine; rm -rf sub")]}
    async with Neighbour(root, tool("pause", once_it_runs), **calls) as rig:
        rig.agent.submit("go")
        await rig.see(CallWaiting, 2)
        while not rig.changes():
            await rig.see(CallFinished, len(rig.of(CallFinished)) + 1)
        assert rig.changes() == [("other", False)]
        assert {each.obstacle[:24] for each in rig.of(CallWaiting)} == {"$ touch mine; rm -rf sub"}
        assert "waiting for $ touch mine" in shown_summaries(rig.events)
        release(root)
        await rig.idle()
    assert "waiting" not in shown_summaries(rig.events)
    assert sorted(rig.changes()) == [(name, False) for name in ("last", "mine", "other", "sub/x")]
