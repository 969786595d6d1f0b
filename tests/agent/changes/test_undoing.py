import asyncio
import contextlib
import json
import random
import shutil
import time

import pytest

from agentrepl.core.decision import Mode
from agentrepl.core.events import (
    CallConfirming,
    CallFinished,
    CallStarted,
    FilesRestored,
    ModelTold,
)
from agentrepl.core.undo_plans import CannotUndo
from agentrepl.model.providers.claude.messages_api import message_json
from agentrepl.model.scripted import Reply, ScriptedModel, Use
from agentrepl.store.log import Log
from agentrepl.tools.registry import BUILT_IN_TOOLS
from agentrepl.undo.objects import BlobStore
from agentrepl.undo.snapshotter import Snapshotter
from tests.support.agent_rig import Rig, User, tool
from tests.support.desk import shell, tree

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
READ = Use("read", {"file_path": "f"})
WRITE = Use("write", {"file_path": "f", "content": "1"})


def edit(old, new):
    return Use("edit", {"file_path": "f", "old_string": old, "new_string": new})


def write(name, content):
    return Use("write", {"file_path": name, "content": content})


def bash(command):
    return Use("bash", {"command": command})


class Driven(Rig):
    """Its model makes the calls that it is handed."""

    def __init__(self, root, mode=Mode.BYPASS, **options):
        self.replies, self.messages = [], []
        super().__init__(ScriptedModel(self._reply), root, mode=mode, **options)
        self.undoing = self.agent.undo

    def _reply(self, messages):
        self.messages = [*map(message_json, messages)]
        return Reply(calls=self.replies.pop(0)) if self.replies else Reply("Done.")

    def start(self, *calls):
        self.replies.append(calls)
        self.agent.submit("go")

    async def run(self, *calls):
        """The id of the last."""
        self.start(*calls)
        await self.idle()
        return self.of(CallFinished)[-1].call_id

    async def undo(self, *call_ids, included=()):
        await self.undoing.apply(plan := await self.undoing.plan_undo(call_ids, included))
        return plan

    async def redo(self):
        await self.undoing.apply(await self.undoing.plan_redo(self.undoing.last_undone))


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/f").write_text("one\ntwo\nthree\n")
    return tmp_path / "project"


async def test_undo_needs_no_git_and_keeps_the_users_later_change(root, monkeypatch):
    monkeypatch.setenv("PATH", str(root))
    async with Driven(root) as rig:
        call = await rig.run(READ, edit("two", "2"))
        (root / "f").write_text("one\n2\nmine\n")
        await rig.undo(call)
    assert (root / "f").read_text() == "one\ntwo\nmine\n"
    assert [(each.direction, each.call_ids) for each in rig.of(FilesRestored)] == [
        ("undo", (call,))
    ]


async def test_with_the_snapshot_gone_undo_refuses(root, tmp_path):
    async with Driven(root, snapshots=BlobStore(tmp_path / "snapshots")) as rig:
        call = await rig.run(READ, edit("two", "2"))
        shutil.rmtree(tmp_path / "snapshots")
        with pytest.raises(CannotUndo, match="snapshot is gone"):
            await rig.undo(call)
    assert (root / "f").read_text() == "one\n2\nthree\n"


@needs_git
async def test_staged_work_a_stash_a_merge_and_a_nested_repository_are_untouched(root):
    shell(
        root,
        """git config --global user.name A; git config --global user.email a@example.com
        git init -qb main; echo 1 | tee g h i; git add .; git commit -qm 1
        echo stashed >> g; git stash -q
        git checkout -qb side; echo 2 > i; git commit -qam 2
        git checkout -q main; echo 3 > i; git commit -qam 3; git merge side || true
        echo staged >> g; git add g; echo unstaged >> h
        git init -q nested; cd nested; echo 1 > n; git add n; git commit -qm 1""",
    )
    before = tree(root, folders=True)
    assert ".git/MERGE_HEAD" in before
    async with Driven(root) as rig:
        calls = [
            await rig.run(READ, edit("two", "2")),
            await rig.run(bash("echo x | tee g nested/n")),
        ]
        for call in calls:
            await rig.undo(call)
    assert tree(root, folders=True) == before


async def test_the_model_is_told_once_and_must_read_again_even_after_a_redo(root):
    async with Driven(root) as rig:
        call = await rig.run(READ, edit("two", "2"))
        await rig.undo(call)
        await rig.redo()
        await rig.run(WRITE, READ, WRITE)
    assert [result.status for result in rig.results[2:]] == ["failed", "succeeded", "succeeded"]
    told = json.dumps(rig.messages)
    assert told.count(f"Took back the changes of {call}: f (modified)") == 1
    assert told.count(f"Put back the changes of {call}: f (modified)") == 1


async def test_an_undo_during_a_response_is_told_after_it(root):
    async with Driven(root) as rig:
        plan = await rig.undoing.plan_undo([await rig.run(READ, edit("two", "2"))])
        stream = rig.agent._services.model.stream

        async def undo_in_mid_request(request, receive):
            rig.agent._services.model.stream = stream
            await rig.undoing.apply(plan)
            await stream(request, receive)

        rig.agent._services.model.stream = undo_in_mid_request
        await rig.run(READ)
    assert ["Took back" in json.dumps(message) for message in rig.messages[-3:]] == [0, 0, 1]


async def test_a_subagent_must_read_again_too(root):
    async def delegate(context):
        return await context.run_subagent("go")

    async def undo_and_redo(context):
        await rig.undo(call)
        await rig.redo()

    tools = [*BUILT_IN_TOOLS, tool("delegate", delegate), tool("meanwhile", undo_and_redo)]
    async with Driven(root, tools=tools) as rig:
        call = await rig.run(READ, edit("two", "2"))
        rig.replies = [[Use("delegate")], [READ], [Use("meanwhile")], [WRITE]]
        await rig.ask()
    assert [result.status for result in rig.results[-2:]] == ["succeeded", "failed"]


async def test_undo_waits_for_a_call_that_writes_and_goes_before_the_next(root):
    may_end = asyncio.Event()
    slow = tool("slow", lambda _: may_end.wait(), writes=["g"])
    async with Driven(root, tools=[*BUILT_IN_TOOLS, slow]) as rig:
        plan = await rig.undoing.plan_undo([await rig.run(READ, edit("two", "2"))])
        rig.start(Use("slow"), write("h", "x"))
        await rig.see(CallStarted, 3)
        undo = asyncio.create_task(rig.undoing.apply(plan))
        await rig.undoing.net_changes()
        may_end.set()
        await asyncio.gather(undo, rig.idle())
    order = [type(each) for each in rig.of(CallStarted | CallFinished | FilesRestored)]
    assert order[4:] == [CallStarted, CallFinished, FilesRestored, CallStarted, CallFinished]


async def test_undo_does_not_wait_for_the_users_answer_and_is_applied_once(root):
    async with Driven(root, mode=Mode.ASK, user=User(True)) as rig:
        plan = await rig.undoing.plan_undo([await rig.run(READ, edit("two", "2"))])
        rig.start(write("h", "x"))
        await rig.see(CallConfirming, 2)
        async with asyncio.timeout(30):
            await rig.undoing.apply(plan)
        with pytest.raises(CannotUndo, match="undone already"):
            await rig.undoing.apply(plan)
    assert (root / "f").read_text() == "one\ntwo\nthree\n"


async def test_undo_redo_and_the_news_of_them_survive_a_resume(root, tmp_path):
    objects = BlobStore(tmp_path / "snapshots")
    with contextlib.closing(Log()) as log:
        async with Driven(root, snapshots=objects, log=log) as rig:
            first = await rig.run(READ, edit("one", "1"))
            second = await rig.run(edit("three", "3"))
            await rig.undo(second)
    with contextlib.closing(Log.resume(log.id)) as log:
        rig = Driven(root, snapshots=objects, log=log)
        async with rig.agent:
            assert rig.undoing.last_undone == (second,)
            await rig.redo()
            await rig.undo(first)
            await rig.ask()
    assert (root / "f").read_text() == "one\ntwo\n3\n"
    assert sum(each.text.count("Took back") for each in rig.of(ModelTold)) == 2


NAMES = ["f", "g", "d/h", "d/e/i"]
COMMANDS = [
    "sed -i.bak '{n}s/^/{word} /' {a}; rm {a}.bak",
    "sed -i.bak {n}d {a}; rm {a}.bak",
    "echo same >> {a}",
    "printf {word} >> {a}",
    "rm -r {a}",
    "mv {a} {b}",
    "chmod +x {a}",
    "rm -r {a}; ln -s nowhere {a}",
    r"printf '\0{word}' > {a}",
    "rm -r d; echo {word} > d",
    "rm -r {a}; mkdir -p {a}; echo {word} > {a}/in",
]


def random_calls(chance, number):
    a, b = chance.sample(NAMES, 2)
    read, n, word = Use("read", {"file_path": a}), chance.randint(1, 9), f"call{number}"
    change = {"file_path": a, "old_string": f"{n}\n", "new_string": f"{word}\nsame\n"}
    command = bash(chance.choice(COMMANDS).format(a=a, b=b, n=n, word=word))
    return chance.choices(
        [[read, Use("edit", change)], [read, write(a, f"{word}\n1\n2\n")], [command]], [3, 1, 5]
    )[0]


def edit_outside(chance, root, number):
    path = root / chance.choice(NAMES)
    if path.is_file() and not path.is_symlink():
        lines = path.read_bytes().splitlines(keepends=True)
        lines.insert(chance.randint(0, len(lines)), b"mine%d.\n" % number)
        path.write_bytes(b"".join(lines))


def mine(files):
    lines = (line for _, data in files.values() for line in data.split(b"\n"))
    return {line[line.index(b"mine") :] for line in lines if b"mine" in line}


@needs_git
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("has_outside_edits", [False, True])
async def test_random_work_is_undone_exactly_and_no_outside_edit_is_lost(
    root, seed, has_outside_edits
):
    chance = random.Random(seed)
    shell(root, f"mkdir -p d/e; seq 9 | tee {' '.join(NAMES)}")
    async with Driven(root) as rig:
        done = []
        for number in range(12):
            if has_outside_edits and chance.random() < 0.5:
                edit_outside(chance, root, number)
            before = tree(root)
            call = await rig.run(*random_calls(chance, number))
            if tree(root) != before:
                done.append((call, before, tree(root)))
        assert done
        edit_outside(chance, root, 99) if has_outside_edits else None
        for call, _, _ in done:
            now = tree(root)
            with contextlib.suppress(CannotUndo):
                await rig.undo(call)
                assert mine(now) <= mine(tree(root))
            if rig.undoing.last_undone:
                await rig.redo()
            assert tree(root) == now
        for call, before, after in reversed(done):
            now = tree(root)
            try:
                await rig.undo(call)
            except CannotUndo:
                assert tree(root) == now != after
            assert mine(now) <= mine(tree(root))
            assert now != after or tree(root) == before
        if not has_outside_edits:
            assert (tree(root), await rig.undoing.net_changes()) == (done[0][1], [])


async def test_a_failed_edit_is_over_before_the_next_command_begins(root, monkeypatch):
    def on_a_slow_disk(snapshots, path, state_of=Snapshotter.state_of):
        state = state_of(snapshots, path)
        time.sleep(0.15)
        return state

    monkeypatch.setattr(Snapshotter, "state_of", on_a_slow_disk)
    (root / "g").write_text("one\n")
    miss = Use("edit", {"file_path": "g", "old_string": "absent", "new_string": "x"})
    async with Driven(root) as rig:
        call = await rig.run(Use("read", {"file_path": "g"}), miss, bash("echo two >> g"))
        await rig.undo(call)
    assert (root / "g").read_text() == "one\n"
