"""An added folder counts as the workspace for the policy, the sandbox and undo."""

import pytest

from agentrepl.core.decision import Mode
from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.policy import Policy
from agentrepl.tools.shell.bash import Bash
from agentrepl.undo import scanner
from tests.agent.changes.test_undoing import Driven, bash, write
from tests.support.sandbox import skip_without_sandbox
from tests.support.settings_files import save


@pytest.fixture(params=["beside the root", "around the root"])
def folders(request, tmp_path):
    """The root, and the folder to add so that `../lib` is inside."""
    both = tmp_path / "both"
    for name in ("app/main", "lib/a", "lib/gone", "lib/out/built", "lib/.git/config"):
        save(both / name, "old\n")
    save(both / "lib/.gitignore", "out/\n")
    return both / "app", both / "lib" if request.param == "beside the root" else both


def files(folder):
    return {str(path): path.is_file() and path.read_text() for path in folder.rglob("*")}


def test_the_policy_treats_it_as_the_root(folders):
    root, added = folders
    workspace = Workspace(root).adding([added])
    policy = Policy(Mode.EDITS, workspace, lambda _: False)
    save(root.parent / "lib/.env", "KEY=1")
    expected = {
        "cat ../lib/a ../lib/o*/*": "allow",
        "touch ../lib/new": "allow",
        "cat ../lib/.env": "ask",
        "touch ../lib/.git/config": "ask",
        "touch ../lib/.agentrepl/config.toml": "ask",
        "touch ../../outside": "ask",
        "rm -r ../lib/out": "ask",
        f"rm -r {added}": "ask_twice",
        f"rm -r {added}/*": "ask_twice",
        f"rm -r {root}": "ask_twice",
    }
    found = {c: policy.judge(Bash(c).effects(workspace), tool="bash") for c in expected}
    assert {c: each.verdict.name.lower() for c, each in found.items()} == expected


async def test_undo_restores_what_a_script_did_there(folders, tmp_path):
    root, added = folders
    script = "echo new > main; cd ../lib; echo new | tee a out/built; rm gone; mkdir d; echo > d/e"
    save(tmp_path / "job", script)
    before = files(root.parent)
    async with Driven(root, added=[added]) as rig:
        call = await rig.run(bash("sh ../../job"))
        facts = rig.results[-1].facts
        there = {f"{root.parent}/lib/{name}" for name in ("a", "out/built", "gone", "d/e")}
        assert {each.path for each in facts.changes} >= {"main", *there} and not facts.uncovered
        assert next(each for each in facts.changes if each.path.endswith("/a")).hunks
        await rig.undo(call, included=[each.path for each in facts.changes])
        await rig.undo(await rig.run(write("../lib/deep/er/f", "1")))
    assert files(root.parent) == before


async def test_one_that_is_too_big_to_snapshot_is_named(folders, monkeypatch):
    root, added = folders
    monkeypatch.setattr(scanner, "MAX_BYTES", 12)
    async with Driven(root, added=[added]) as rig:
        await rig.undo(await rig.run(bash("rm ../lib/a")))
    assert (root.parent / "lib/a").exists()
    assert any(f"off for {added}" in getattr(each, "text", "") for each in rig.events)


async def test_the_sandbox_writes_there_but_not_in_its_protected_files(folders, tmp_path):
    root, added = folders
    skip_without_sandbox()
    names = "../lib/a", "main", "../lib/.git/config", f"{added}/.envrc", "../../outside"
    save(root / "job", "".join(f"echo new > {name}\n" for name in names) + "mv ../app ../b; true")
    async with Driven(root, Mode.AUTO, added=[added]) as rig:
        await rig.run(bash("sh job 2>/dev/null"))
    written = [n for n in names if (root / n).is_file() and (root / n).read_text() == "new\n"]
    assert written == ["../lib/a", "main"]
