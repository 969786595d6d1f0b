"""Making, merging and removing worktrees, with real git on scratch repositories."""

import asyncio
import os
import subprocess
import time

import pytest

from agentrepl.agent.worktrees.ignored import find_installs
from agentrepl.agent.worktrees.lifecycle import create, remove_if_merged
from agentrepl.cli.project import open_project
from agentrepl.core.config.loading import trust_store
from agentrepl.core.config.settings import WorktreeSettings
from agentrepl.core.config.trust import Trust
from agentrepl.core.decision import Mode
from agentrepl.core.events import UserRan
from agentrepl.core.fs.worktrees import find_worktree
from agentrepl.core.runtime.errors import UsageError
from agentrepl.model.scripted import Reply, ScriptedModel, Use
from agentrepl.policy.sandbox.bubblewrap import sandbox_works
from agentrepl.undo.retention import project_objects
from tests.agent.hooks.test_hooks import eventually
from tests.support.agent_rig import Rig
from tests.support.files import write
from tests.support.repositories import (
    LINES,
    commit,
    contents,
    git,
    replace_line,
    repository,
    worktree_of,
)

INSTALL = "mkdir -p node_modules/x; echo 1 > node_modules/x/y.js; date > node_modules/.modules.yaml"
SITE = ".venv/lib/python3/site-packages"
PIP = (  # as with uv, the environment ignores itself
    f"mkdir -p {SITE}/x-1.dist-info; echo '*' > .venv/.gitignore; date > .venv/pyvenv.cfg; "
    f"echo 1 > {SITE}/x.py; date > {SITE}/x-1.dist-info/RECORD"
)
TICKS = 0.05  # of the clock by which files are stamped


@pytest.fixture
def main(tmp_path):
    files = {"a": LINES, "b": "b\n", "pkg/c": "c\n", ".gitignore": ".env\n*.db\nnode_modules/\n"}
    files[".gitignore"] += "local.d/\ndist/\nvendor/\n"
    return repository(tmp_path / "app", files)


def session(folder, script=(), **more):
    return Rig(ScriptedModel(script), folder, snapshots=project_objects(folder), **more)


async def merge(rig):
    await rig.agent.worktree.merge(await rig.agent.worktree.plan_merge())
    return rig.of(UserRan)[-1].call_id


async def undo(rig, call_id):
    await rig.agent.undo.apply(await rig.agent.undo.plan_undo([call_id]))


async def planned(rig):
    plan = await rig.agent.worktree.plan_merge()
    return [each.path for each in plan.changes], [each.path for each in plan.conflicts]


def test_it_says_why_there_can_be_no_worktree(tmp_path):
    with pytest.raises(UsageError, match="needs a git repository"):
        worktree_of(tmp_path)
    git(tmp_path, "init", "-q")
    with pytest.raises(UsageError, match="none yet"):
        worktree_of(tmp_path)


def test_a_worktree_gets_the_named_files_and_says_what_it_lacks(main):
    write(main, {".env": "KEY=1\n", "b": "edited\n", "x.db": "x", ".git/hooks/post-checkout": ""})
    (main / ".git/hooks/post-checkout").write_text(f"#!/bin/sh\ntouch {main}/hooked\n")
    (main / ".git/hooks/post-checkout").chmod(0o755)
    write(main, {"pkg/__pycache__/c.pyc": "."})
    folder, said = create(main / "pkg", WorktreeSettings(copy=(".env", "../x")), "Fix it, now: ok")
    top = folder.parent
    assert (folder.name, top.is_relative_to(main)) == ("pkg", False)
    assert git(top, "branch", "--show-current").startswith("agentrepl/fix-it-now-")
    assert set(contents(top)) == {".env", ".gitignore", "a", "b", "pkg/c"}
    assert said[0].startswith("Not copied: ../x")
    assert said[1:] == ["The worktree lacks the main checkout's uncommitted changes: b."]
    assert not (main / "hooked").exists()


async def test_trust_and_every_rule_go_along_and_are_no_change(main):
    text = 'mode = "edits"\n[permissions]\ndeny = ["bash(curl *)"]\n'
    outer = '[permissions]\ndeny = ["bash(ssh *)"]\n'
    write(main.parent, {"app/.agentrepl/config.toml": text, ".agentrepl/config.toml": outer})
    assert open_project(folder=worktree_of(main)).configuration.settings.mode is None
    trust_store().put(main, Trust.of(text))
    folder, said = create(main, WorktreeSettings())
    settings = open_project(folder=folder).configuration.settings
    assert (settings.mode, said) == ("edits", [])
    assert settings.permissions.deny == ("bash(ssh *)", "bash(curl *)")
    async with session(folder) as rig:
        assert await planned(rig) == ([], [])
    write(folder, {".agentrepl/config.toml": 'mode = "bypass"\n'})
    assert open_project(folder=folder).configuration.settings.mode is None


async def test_a_merge_brings_all_work_keeps_the_users_and_is_undone_whole(main):
    folder = worktree_of(main)
    replace_line(folder / "a", 2, "two")
    commit(folder, {"new/deep/d": "d\n"})
    (folder / "b").unlink()
    (folder / "pkg/c").chmod(0o755)
    (folder / "link").symlink_to("a")
    write(folder, {"naïve name": "\0binary", ".env": "ignored"})
    replace_line(main / "a", 19, "mine")
    (main / "b").chmod(0o600)
    before, head = contents(main), git(main, "rev-parse", "HEAD")
    async with session(folder) as rig:
        call_id = await merge(rig)
        assert (main / "a").read_text() == LINES.replace("2\n", "two\n", 1).replace("19", "mine")
        assert set(contents(main)) == {
            ".gitignore",
            "a",
            "link",
            "naïve name",
            "new/deep/d",
            "pkg/c",
        }
        assert os.access(main / "pkg/c", os.X_OK)
        assert (git(main, "rev-parse", "HEAD"), git(main, "diff", "--cached")) == (head, "")
        assert await planned(rig) == ([], [])
        assert await rig.agent.undo.net_changes() == []
        await undo(rig, call_id)
        assert contents(main) == before
        assert len((await planned(rig))[0]) == 6


async def test_a_conflict_changes_nothing_until_it_is_resolved_in_the_worktree(main):
    folder = worktree_of(main)
    write(folder, {"b": "fine\n"})
    replace_line(folder / "a", 5, "theirs")
    replace_line(main / "a", 5, "ours")
    replace_line(main / "a", 15, "apart")
    before, own = contents(main), contents(folder)
    async with session(folder) as rig:
        worktree = rig.agent.worktree
        with pytest.raises(UsageError):
            await merge(rig)
        prompt = await worktree.bring_conflicts(await worktree.plan_merge())
        assert "- a (changed on both sides)" in prompt
        marked = "<<<<<<< worktree\ntheirs\n||||||| base\n5\n=======\nours\n>>>>>>> main checkout"
        assert marked in (folder / "a").read_text()
        assert contents(main) == before
        assert await planned(rig) == (["a", "b"], ["a"])  # markers are never merged
        await undo(rig, rig.of(UserRan)[-1].call_id)
        assert (contents(folder), await planned(rig)) == (own, (["a", "b"], ["a"]))
        await worktree.bring_conflicts(await worktree.plan_merge())
        (folder / "a").write_text((folder / "a").read_text().replace(marked, "both"))
        await merge(rig)
    assert (main / "a").read_text() == LINES.replace("15", "apart").replace("5\n", "both\n")


async def test_giving_up_on_a_conflict_takes_nothing_out_of_the_main_checkout(main):
    folder = worktree_of(main)
    replace_line(folder / "a", 5, "theirs")
    replace_line(main / "a", 5, "ours")
    async with session(folder) as rig:
        await rig.agent.worktree.bring_conflicts(await rig.agent.worktree.plan_merge())
        git(folder, "checkout", "a")
        assert await planned(rig) == ([], [])


async def test_a_second_merge_starts_from_the_first_unless_that_was_taken_back(main):
    folder = worktree_of(main)
    async with session(folder) as rig:
        for text in ("first", "second"):
            replace_line(folder / "a", 5, text)
            last = await merge(rig)
            assert contents(main) == contents(folder)
        git(main, "checkout", "a")
        assert await planned(rig) == (["a"], [])
        last = await merge(rig)
        await undo(rig, last)
        replace_line(main / "a", 5, "another tab's")
        assert await planned(rig) == (["a"], ["a"])


async def test_commits_that_the_worktree_took_in_are_not_its_changes(main):
    folder = worktree_of(main)
    commit(folder, {"own": "own\n"})
    commit(main, {"b": "later\n"})
    git(folder, "rebase", "-q", "main")
    write(main, {"b": "later still\n"})
    async with session(folder) as rig:
        assert await planned(rig) == (["own"], [])


async def test_line_ends_that_git_converts_are_no_conflict(main):
    commit(main, {".gitattributes": "a text eol=crlf\n"})
    (main / "a").unlink()
    git(main, "checkout", "a")
    folder = worktree_of(main)
    for top, old in ((folder, b"3\r"), (main, b"17\r")):
        (top / "a").write_bytes((top / "a").read_bytes().replace(old, b"x\r", 1))
    async with session(folder) as rig:
        await merge(rig)
    assert (main / "a").read_bytes().count(b"x\r\n") == 2


async def test_nothing_is_written_past_the_review_or_through_a_link(main, tmp_path):
    folder = worktree_of(main)
    write(folder, {"b": "seen\n"})
    async with session(folder) as rig:
        plan = await rig.agent.worktree.plan_merge()
        write(folder, {"b": "unseen\n", "out/file": "x\n"})
        with pytest.raises(UsageError, match="changed since the review"):
            await rig.agent.worktree.merge(plan)
        (main / "out").symlink_to(tmp_path)
        assert await planned(rig) == (["b", "out/file"], ["out/file"])
    assert (main / "b").read_text() == "b\n"


def test_a_cache_that_git_does_not_ignore_awaits_no_merge(main):
    folder = worktree_of(main)
    write(folder, {"new/__pycache__/a.pyc": ".", ".coverage": "."})
    assert git(folder, "status", "--short")
    assert remove_if_merged(find_worktree(folder)).startswith("The worktree is removed")


async def test_the_set_up_runs_once_and_what_it_made_does_not_keep_the_worktree(main):
    folder = worktree_of(main, setup=f"{INSTALL}; echo made >> made.db")
    for _ in range(2):
        async with session(folder) as rig:
            await rig.agent.wait()
    assert (folder / "made.db").read_text() == "made\n"
    write(folder, {"node_modules/.vite/deps.json": "{}", "node_modules/x/__pycache__/a.pyc": "."})
    said = remove_if_merged(find_worktree(folder))
    assert said.startswith("The worktree is removed") and said.endswith(": made.db.")
    assert (folder.exists(), git(main, "branch", "--list", "agentrepl/*")) == (False, "")


@pytest.mark.parametrize(
    ("install", "name"),
    [
        (INSTALL, "node_modules/x/y.js"),
        (PIP, f"{SITE}/x.py"),
        (
            f"mkdir -p pkg/node_modules/x; echo 1 > pkg/node_modules/x/y.js; {INSTALL}",
            "pkg/node_modules/x/y.js",
        ),
    ],
    ids=["js", "python", "monorepo"],
)
@pytest.mark.parametrize("is_edited", [False, True])
async def test_only_a_hand_edit_among_installed_packages_keeps_the_worktree(
    main, install, name, is_edited
):
    folder = worktree_of(main)
    again = install.replace("x/y.js", "x/z.js").replace("x.py", "z.py").replace("x-1", "z-1")
    script = [
        reply
        for command in (install, again)
        for reply in (Reply(calls=[Use("bash", {"command": command})]), Reply("."))
    ]
    async with session(folder, script, mode=Mode.BYPASS) as rig:
        await rig.ask()
        await eventually(lambda: find_worktree(folder).installs)
        await asyncio.sleep(TICKS)
        write(folder, {name: "mine\n"} if is_edited else {})
        await asyncio.sleep(TICKS)
        await rig.ask()  # a later install does not hide the edit
    said = remove_if_merged(find_worktree(folder))
    if is_edited:
        assert f"is kept, as it holds the ignored file {name}" in said
    else:
        assert said == "The worktree is removed, as the main checkout has all that it changed."


def test_a_later_install_is_not_put_down_to_an_earlier_command(main):
    folder = worktree_of(main)
    subprocess.run(["bash", "-ec", INSTALL], cwd=folder, check=True)
    now, minute = time.time_ns(), 60 * 10**9
    assert [each.folder for each in find_installs(folder, now - minute, now)] == ["node_modules"]
    assert find_installs(folder, now - 2 * minute, now - minute) == []


async def test_what_the_user_writes_while_the_set_up_runs_is_saved(main, tmp_path):
    write(main, {".env": "KEY=1\n"})
    wait = f"touch {tmp_path}/installed; until [ -e {tmp_path}/go ]; do sleep 0.01; done"
    folder = worktree_of(main, copy=(".env",), setup=f"{INSTALL}; {wait}")
    mine = {".env": "KEY=2\n", "notes.db": "mine", "node_modules/x/y.js": "patched"}
    async with session(folder) as rig:
        await eventually((tmp_path / "installed").exists)
        await asyncio.sleep(TICKS)
        write(folder, mine)
        (tmp_path / "go").touch()
        await rig.agent.wait()
    assert "are saved in" in remove_if_merged(find_worktree(folder))
    saved = contents(folder.parent / "saved" / folder.name)
    assert (folder.exists(), saved) == (False, {k: v.encode() for k, v in mine.items()})


@pytest.mark.parametrize(
    "call",
    [
        Use("edit", {"file_path": "node_modules/x/y.js", "old_string": "1", "new_string": "2"}),
        Use("bash", {"command": "echo 2 > node_modules/x/y.js"}),
    ],
)
async def test_a_patch_to_an_installed_package_keeps_the_worktree(main, call):
    folder = worktree_of(main)
    write(folder, {"node_modules/x/y.js": "1\n"})
    async with session(folder, [Reply(calls=[call]), Reply(".")], mode=Mode.BYPASS) as rig:
        rig.agent.submit("patch it")
        await rig.agent.wait()
    assert "the ignored file node_modules/x/y.js" in remove_if_merged(find_worktree(folder))
    assert (folder / "node_modules/x/y.js").read_text() == "2\n"


def staged_only(folder):
    write(folder, {"b": "staged\n"})
    git(folder, "add", "b")
    write(folder, {"b": "b\n"})


def hidden_from_git(folder):
    git(folder, "update-index", "--assume-unchanged", "b")
    write(folder, {"b": "hidden\n"})


def commit_on_no_branch(folder):
    git(folder, "checkout", "-q", "--detach")
    commit(folder)


@pytest.mark.parametrize(
    "work",
    [
        lambda folder: write(folder, {"new": "x"}),
        lambda folder: commit(folder, {"b": "committed\n"}),
        lambda folder: write(folder, {"results.db": "hours of work"}),
        lambda folder: write(folder, {".env": "KEY=2\n"}),
        lambda folder: repository(folder / "nested", {}),
        lambda folder: git(folder, "worktree", "lock", "."),
        staged_only,
        hidden_from_git,
        commit_on_no_branch,
        lambda folder: (commit_on_no_branch(folder), git(folder, "checkout", "-q", "-")),
        lambda folder: write(folder, {"local.d/my.conf": "x"}),
        lambda folder: write(folder, {"dist/report.pdf": "x"}),
        lambda folder: write(folder, {"vendor/lib/patched.php": "x"}),
    ],
)
def test_a_worktree_with_anything_to_lose_is_kept(main, work):
    write(main, {".env": "KEY=1\n"})
    folder = worktree_of(main, copy=(".env",))
    work(folder)
    before = contents(folder)
    assert "is kept" in remove_if_merged(find_worktree(folder))
    assert contents(folder) == before


async def test_a_merged_worktree_goes_once_it_is_closed_and_its_commits_stay(main):
    folder = worktree_of(main)
    commit(folder, {"b": "committed\n"})
    async with session(folder, meets_neighbours=True) as rig:
        await merge(rig)
        assert "another conversation" in remove_if_merged(find_worktree(folder))
    worktree = find_worktree(folder)
    assert remove_if_merged(worktree).endswith(f"The branch {worktree.branch} stays.")
    assert (folder.exists(), git(main, "show", f"{worktree.branch}:b")) == (False, "committed")


@pytest.mark.skipif(not sandbox_works(), reason="needs bubblewrap")
async def test_the_sandbox_lets_a_worktree_commit_and_keeps_it_out_of_the_main_checkout(main):
    for key, value in (("user.name", "T"), ("user.email", "t@example.com")):
        git(main, "config", key, value)
    folder = worktree_of(main)
    commands = ("echo new > b", "git add b && git commit -qm sandboxed", f"sh -c 'echo > {main}/b'")
    script = [Reply(calls=[Use("bash", {"command": each}) for each in commands]), Reply(".")]
    async with session(folder, script, mode=Mode.AUTO) as rig:
        await rig.ask()
    assert [each.status for each in rig.results[:2]] == ["succeeded"] * 2, rig.results
    assert git(folder, "log", "-1", "--format=%s") == "sandboxed"
    assert (main / "b").read_text() == "b\n"


def test_a_misspelt_file_to_copy_is_named(main):
    [warning] = create(main, WorktreeSettings(copy=(".evn", "*.local")))[1]
    assert warning.startswith("Not copied: .evn")


def test_an_amended_commit_or_a_look_at_an_old_one_keeps_no_worktree(main):
    folder = worktree_of(main)
    for words in ("commit --allow-empty -qm a", "commit --allow-empty --amend -qm b"):
        git(folder, *words.split())
    git(folder, "checkout", "-q", "HEAD~")
    git(folder, "checkout", "-q", "-")
    assert "is removed" in remove_if_merged(find_worktree(folder))


def test_a_repository_without_reflogs_has_its_worktree_removed(main):
    git(main, "config", "core.logAllRefUpdates", "false")
    assert "is removed" in remove_if_merged(find_worktree(worktree_of(main)))
