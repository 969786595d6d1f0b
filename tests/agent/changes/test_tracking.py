import asyncio
import errno
import os
import stat
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrepl.agent.changes import snapshot_tracker
from agentrepl.core.calls import Status
from agentrepl.core.decision import Mode
from agentrepl.core.events import (
    CallAmended,
    CallFinished,
    CallPrinted,
    CallProgressed,
    CallStarted,
    Noticed,
)
from agentrepl.model.scripted import Reply, ScriptedModel, Use
from agentrepl.undo import objects as objects_module
from agentrepl.undo import scanner as undo_scanner
from agentrepl.undo.objects import BlobStore
from agentrepl.undo.snapshot import Snapshot, compare
from tests.support.agent_rig import Rig, User
from tests.support.sandbox import skip_without_sandbox

# A `sleep` that is just starting can miss TERM, and a long one would then use up the grace period.
WRITES_AND_WAITS = "echo x > a; echo ready; while :; do sleep 0.1; done"
GIT = "git -c user.name=a -c user.email=a@b -c protocol.file.allow=always"
BIG = "head -c 11000000 /dev/zero"


def bash(command, **more):
    return Use("bash", {"command": command, **more})


def write(path, content):
    return Use("write", {"file_path": str(path), "content": content})


def until(path):
    return f"until [ -e {path} ]; do sleep 0.01; done"


def contents(folder):
    found = {}
    for path in folder.rglob("*"):
        if path.is_symlink() or path.is_file():
            data = os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()
            found[str(path.relative_to(folder))] = data, path.lstat().st_mode
    return found


class Project:
    def __init__(self, tmp_path):
        self.root = tmp_path / "project"
        self.root.mkdir()
        self.objects = BlobStore(tmp_path / "store")

    def sh(self, script):
        subprocess.run(["bash", "-ec", script], cwd=self.root, check=True, capture_output=True)

    def rig(self, *turns, **more):
        """Each turn is a call, or a list of them."""
        calls = [turn if isinstance(turn, list) else [turn] for turn in turns]
        script = [reply for each in calls for reply in (Reply(calls=each), Reply("."))]
        more = {"mode": Mode.BYPASS, "snapshots": self.objects, **more}
        return Rig(ScriptedModel(more.pop("script", script)), self.root, **more)

    async def run(self, *calls, **more):
        async with self.rig(list(calls), **more) as rig:
            await rig.ask()
        self.notices = [notice.text for notice in rig.of(Noticed)]
        return [result.facts for result in rig.results]

    def sides(self, facts):
        return {
            change.path: tuple(
                s and self.objects.get(s.blob) for s in (change.before, change.after)
            )
            for change in facts.changes
        }


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def slow_snapshots(monkeypatch):
    """Snapshots wait while this event is clear."""
    may_go, snapshot = threading.Event(), undo_scanner.Scanner.snapshot

    def held(*arguments, **more):
        assert may_go.wait(30)
        return snapshot(*arguments, **more)

    monkeypatch.setattr(undo_scanner.Scanner, "snapshot", held)
    yield may_go
    may_go.set()


async def test_a_failing_commands_every_kind_of_change_is_known_with_no_repository(project):
    project.sh(r"echo a > text; echo b > gone; echo c > mode; ln -s text link; printf '\0a' > bin")
    [facts] = await project.run(
        bash(
            r"echo b > text; rm gone; chmod +x mode; ln -sfn mode link; printf '\0b' > bin; "
            r"mkdir d; echo n > d/$'-new\n *é'; false"
        )
    )
    assert project.sides(facts) == {
        "bin": (b"\0a", b"\0b"),
        "d/-new\n *é": (None, b"n\n"),
        "gone": (b"b\n", None),
        "link": (b"text", b"mode"),
        "mode": (b"c\n", b"c\n"),
        "text": (b"a\n", b"b\n"),
    }
    binary, new, gone, link, mode, text = facts.changes
    assert (binary.is_binary, new.kind, gone.kind) == (True, "created", "deleted")
    assert stat.S_ISLNK(link.after.mode) and mode.after.mode & ~mode.before.mode & 0o100
    assert (text.hunks[0].lines, facts.uncovered) == (("-a", "+b"), "")


async def test_the_users_git_is_neither_touched_nor_obeyed_even_in_mid_merge(project, monkeypatch):
    project.sh(f"""
        git init -q -b main ../lib; (cd ../lib; echo l > l; git add l; {GIT} commit -m l)
        git init -q -b main; echo 1 > a; echo 1 > s; git add .; {GIT} submodule add ../lib sub
        {GIT} commit -m 1; echo 2 > s; {GIT} stash
        git checkout -b side; echo 2 > a; {GIT} commit -am 2
        git checkout main; echo 3 > a; {GIT} commit -am 3
        {GIT} merge side || test -e .git/MERGE_HEAD
        echo staged > s; git add s; echo unstaged >> s
        git init -q nested; printf 'n\\r\\n' > nested/n; printf '$Id$\\r\\n' > crlf
        echo '* text ident filter=f' > .gitattributes; git config core.autocrlf true
        for key in filter.f.clean core.fsmonitor; do git config $key "touch $PWD/../ran"; done
    """)
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    before = contents(project.root)
    times = {path: path.lstat().st_mtime_ns for path in project.root.glob("**/.git/**/*")}
    async with project.rig(bash("for f in a crlf nested/n sub/l; do echo x >> $f; done")) as rig:
        await rig.ask()
        assert project.sides(rig.results[0].facts) == {
            name: (before[name][0], before[name][0] + b"x\n")
            for name in ("a", "crlf", "nested/n", "sub/l")
        }
        undoing = rig.agent.undo
        await undoing.apply(await undoing.plan_undo(["toolu_1_1"]))
    assert contents(project.root) == before
    assert {path: path.lstat().st_mtime_ns for path in times} == times
    assert not (project.root.parent / "ran").exists()


@pytest.mark.parametrize(
    "making",
    [
        "git init",
        "git init; git config index.version 4",
        "git init; git config core.splitIndex true",
        "git init --object-format=sha256",
        "git init --separate-git-dir ../apart",
    ],
)
async def test_a_tracked_file_is_covered_though_a_rule_matches_it(project, making):
    project.sh(f"""{making}; printf 'build/\\n*.log\\n' > .gitignore; mkdir -p build/in
        touch a.log b.log c.log build/in/kept build/in/made build.txt
        git add -f a.log build/in/kept build.txt; git add -fN c.log""")
    [facts] = await project.run(bash("for f in *.log build/in/*; do echo x > $f; done"))
    assert [change.path for change in facts.changes if change.hunks] == [
        "a.log",
        "build/in/kept",
        "c.log",
    ]
    assert [change.path for change in facts.changes if change.is_private] == [
        "b.log",
        "build/in/made",
    ]


@pytest.mark.parametrize(
    ("command", "changed", "uncovered"),
    [
        ("printf 'a\\nsrc/\\n' >> .gitignore", [".gitignore"], ""),
        ("echo src/ >> .gitignore; echo x > src/b", [".gitignore", "src/b"], ""),
        ("rm .gitignore", [".gitignore"], ""),
        ("rm .gitignore; echo x > old.log", [".gitignore", "old.log"], ""),
        ("rm -r build", ["build/deep/c"], ""),
        ("echo rm -r build | sh", [], "build/ (git-ignored)"),
        ("echo x > build/deep/c", ["build/deep/c"], ""),
        ("mkdir __pycache__; touch __pycache__/a", [], ""),
        ("mv build out", ["build/deep/c", "out/deep/c"], ""),
        (
            "echo mv build out | sh",
            [],
            "build/ (git-ignored); out/ (may be the last copy of what was moved or converted)",
        ),
        (f"{BIG} >> a", ["a"], ""),
        (f"{BIG} > new", ["new"], ""),
        ("rm a; mkfifo a", [], "a (not a regular file)"),
        ("touch a; cp -p a t; rm t", [], ""),
        ("git init -q", [], ".git/ (git's own data)"),
        ("echo x > /dev/null; echo x > ../out", ["{parent}/out"], ""),
        ("rm -r src; ln -s build src", ["src", "src/b"], ""),
        ("rm a; mkdir a; touch a/a", ["a", "a/a"], ""),
    ],
)
async def test_the_edge_is_told_and_never_taken_for_a_change(project, command, changed, uncovered):
    project.sh("""printf 'build/\\n*.log\\n__pycache__\\n' > .gitignore; mkdir -p src build/deep
        echo 1 | tee a src/b build/deep/c old.log; mkfifo pipe""")
    [facts] = await project.run(bash(command))
    changed = [name.format(parent=project.root.parent) for name in changed]
    assert ([change.path for change in facts.changes], facts.uncovered) == (changed, uncovered)


async def test_a_cache_is_no_change_though_git_does_not_ignore_it(project):
    project.sh("""git init -q; mkdir -p old/__pycache__; touch old/__pycache__/kept.pyc
        git add -A; echo '!.eslintcache' > .gitignore""")
    made = "__pycache__/a.pyc old/__pycache__/b.pyc old/__pycache__/kept.pyc .coverage .eslintcache"
    [facts] = await project.run(bash(f"echo 'mkdir __pycache__; date | tee {made}' | sh"))
    paths = [change.path for change in facts.changes]
    assert (paths, facts.uncovered) == ([".eslintcache", "old/__pycache__/kept.pyc"], "")


@pytest.mark.parametrize(
    ("folder", "mark", "is_saved"),
    [(".ruff_cache", "x", False), ("env", "pyvenv.cfg", False), ("notes", "x", True)],
)
async def test_a_tools_folder_that_ignores_itself_is_not_saved(project, folder, mark, is_saved):
    project.sh(f"mkdir -p {folder}/lib; cd {folder}; touch {mark} lib/a; echo '*' > .gitignore")
    [facts] = await project.run(bash("echo 'date | tee */lib/a .*e/lib/a' | sh"))
    assert [change.path for change in facts.changes] == [f"{folder}/lib/a"] * is_saved


async def test_new_rules_hold_from_the_next_command_on(project):
    project.sh("echo a > .gitignore; touch a b")
    _, facts = await project.run(bash("echo b > .gitignore"), bash("echo x | tee a b"))
    assert project.sides(facts) == {"a": (b"", b"x\n"), "b": (b"", b"x\n")}
    assert [change.is_private for change in facts.changes] == [False, True]


async def test_a_commit_is_told_and_a_status_is_not(project):
    project.sh("git init; touch a; git add a")
    commit, status = await project.run(bash(f"{GIT} commit -m a"), bash("touch a; git status"))
    head = (project.root / ".git/logs/HEAD").read_text().split()[1]
    assert (commit.uncovered, status.uncovered) == (f"commit {head[:7]} (stays in git)", "")


async def test_a_name_that_a_log_cannot_hold_gets_no_states(project):
    [facts] = await project.run(bash(r"touch $'\xff'"))
    if facts.exit_code:
        pytest.skip("the file system takes only UTF-8")
    assert project.sides(facts) == {"\ufffd": (None, None)}
    assert facts.uncovered == "\ufffd (not named in UTF-8)"


async def test_what_the_user_edits_between_calls_is_not_put_down_to_one(project):
    async with project.rig(bash("echo 1 > a"), bash("echo 3 > a")) as rig:
        await rig.ask()
        project.sh("echo 2 > a; echo mine > b")
        await rig.ask()
    assert project.sides(rig.results[1].facts) == {"a": (b"2\n", b"3\n")}


async def test_a_file_tools_target_is_always_covered(project, tmp_path, monkeypatch):
    project.sh("echo '*.log' > .gitignore; echo old > ../far; ln -s ../far link")
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setenv("HOME", str(project.root))
    read = Use("read", {"file_path": "link"})
    ignored, _, linked = await project.run(write("a.log", "new"), read, write("link", "new\n"))
    assert project.sides(ignored) == {"a.log": (None, b"new")}
    assert project.sides(linked) == {str(tmp_path / "far"): (b"old\n", b"new\n")}
    assert not (ignored.uncovered or linked.uncovered or project.notices)


async def test_a_command_that_times_out_has_its_changes(project):
    call = bash("echo x > a; sleep 60", timeout=2000)
    [facts] = await project.run(call)
    assert facts.timed_out and project.sides(facts) == {"a": (None, b"x\n")}


async def test_an_interrupt_does_not_wait_for_the_snapshot(project, slow_snapshots):
    slow_snapshots.set()
    async with project.rig(bash(WRITES_AND_WAITS)) as rig:
        rig.agent.submit("go")
        await rig.see(CallPrinted)
        slow_snapshots.clear()
        await rig.interrupt()
        slow_snapshots.set()
        result = (await rig.see(CallAmended)).result
    assert result.status is Status.CANCELLED and "ready" in result.text
    assert project.sides(result.facts) == {"a": (None, b"x\n")}


async def test_a_command_waits_for_the_first_snapshot_unless_it_only_reads_or_is_let_go(
    project, slow_snapshots
):
    async with project.rig([bash("ls"), write("a", "x")], bash("touch b"), bash("rm a")) as rig:
        await rig.agent.warm_up()
        await rig.ask()
        rig.agent.submit("go")
        assert (await rig.see(CallProgressed)).progress.unit == "files saved for undo"
        assert rig.agent.undo.is_saving and not (project.root / "b").exists()
        rig.agent.undo.go_on_without()
        await rig.idle()
        rig.agent.submit("go")
        await rig.see(CallProgressed, len(rig.of(CallProgressed)) + 2)
        assert (project.root / "a").exists()
        slow_snapshots.set()
        await rig.idle()
    *_, skipped, awaited = (result.facts for result in rig.results)
    assert skipped.uncovered == "its changes (it ran without a snapshot)"
    assert project.sides(awaited) == {"a": (b"x", None)} and (project.root / "b").exists()


@pytest.mark.parametrize("cause", ["holds over 500 MB", "has over 5 files", "home folder"])
async def test_snapshots_turn_off_with_one_notice_and_no_copy(project, monkeypatch, cause):
    for number in range(2000 if "MB" in cause else 6):  # 20 GB, with no blocks on disk
        with open(project.root / f"data{number}", "wb") as file:
            file.truncate(10_000_000)
    if "files" in cause:
        monkeypatch.setattr(undo_scanner, "MAX_ENTRIES", 5)
    if "home" in cause:
        monkeypatch.setenv("HOME", str(project.root))
    user = User(True, True)
    found = await project.run(
        bash("ls"), bash("touch a"), bash("rm a; make"), mode=Mode.ASK, user=user
    )
    assert [facts.uncovered for facts in found] == [
        "",
        "",
        "the files that it does not name (snapshots are off)",
    ]
    assert [project.sides(facts) for facts in found[1:]] == [{"a": (None, b"")}, {"a": (b"", None)}]
    [notice] = project.notices
    stored = sum(path.stat().st_size for path in project.objects.folder.glob("objects/*/*"))
    assert cause in notice and stored < 2000
    assert user.requests[1].checks[0].text.startswith("if it changes other files, undo cannot")


async def test_a_full_disk_is_one_notice_and_the_calls_still_run(project, monkeypatch):
    project.objects.prepare()

    def full(path, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(objects_module, "_write", full)
    project.sh("echo 1 > a; echo 1 > untouched")
    command, edit = await project.run(bash("echo 2 > a"), write("b", "x"))
    assert (command.changes, command.uncovered) == ((), "a (not in the snapshots)")
    assert (project.sides(edit), edit.uncovered) == (
        {"b": (None, None)},
        "b (not in the snapshots)",
    )
    [notice] = project.notices
    assert "no space left" in notice and (project.root / "a").read_text() == "2\n"


async def test_a_thousand_changes_keep_every_state_and_bounded_hunks(project):
    project.sh("yes 123456 | head -n 180000 | split -l 150 -a 4")
    [facts] = await project.run(bash("rm x*"))
    assert len(facts.changes) == 1200 and all(change.before for change in facts.changes)
    assert not facts.changes[-1].hunks
    assert 0 < sum(len(line) + 1 for c in facts.changes for h in c.hunks for line in h.lines) <= 1e6


async def test_a_background_commands_writes_are_not_a_later_commands(project):
    job = bash(f"{until('../go')}; echo x > log; touch ../done; sleep 60", run_in_background=True)
    (project.root / "../meet").write_text(f"touch ../go; {until('../done')}")
    calls = job, bash("sh ../meet; echo 1 > a"), bash("seq 1 | split")
    started, named, unnamed = await project.run(*calls)
    assert (started.uncovered, started.awaits_snapshot) == ("", True)
    assert (list(project.sides(named)), named.uncovered) == (["a"], "")
    assert not named.changes[0].is_uncertain
    assert unnamed.uncovered == "" and unnamed.changes[0].is_uncertain


@pytest.mark.parametrize("other", [write("b", "x"), bash("seq 1 | split -a1 - b")])
async def test_a_parallel_subagents_work_is_its_own(project, other):
    calls = {"go": [Use("task", {"description": n, "prompt": n}) for n in ("slow", "other")]}
    calls |= {"slow": [bash("sleep 0.2; seq 1 | split -a1 - a")], "other": [other]}

    def script(messages):
        is_first = len(messages) == 1
        return Reply(calls=calls[messages[0].blocks[0].text]) if is_first else Reply(".")

    found = (await project.run(script=script))[2:]
    assert sorted([change.path[0] for change in f.changes] for f in found) == [["a"], ["b"]]
    assert not any(facts.uncovered for facts in found)


async def test_an_edit_that_follows_an_interrupt_is_not_the_commands(project, slow_snapshots):
    slow_snapshots.set()
    async with project.rig(
        script=[
            Reply(calls=[bash(WRITES_AND_WAITS)]),
            Reply(calls=[write("b", "x")]),
            Reply("."),
        ]
    ) as rig:
        rig.agent.submit("go")
        await rig.see(CallPrinted)
        slow_snapshots.clear()
        await rig.interrupt()
        rig.agent.submit("go")
        await rig.see(CallStarted, 2)
        slow_snapshots.set()
        await rig.idle()
        facts = (await rig.see(CallAmended)).result.facts
    assert (list(project.sides(facts)), facts.uncovered) == (["a"], "")


async def test_an_undo_that_follows_an_interrupt_is_not_the_commands(project, slow_snapshots):
    slow_snapshots.set()
    calls = write("b", "x"), bash(WRITES_AND_WAITS)
    async with project.rig(script=[Reply(calls=[call]) for call in calls]) as rig:
        rig.agent.submit("go")
        await rig.see(CallPrinted)
        slow_snapshots.clear()
        await rig.interrupt()
        plan = await rig.agent.undo.plan_undo([rig.of(CallFinished)[0].call_id])
        undo = asyncio.create_task(rig.agent.undo.apply(plan))
        await asyncio.wait([undo], timeout=0.3)
        slow_snapshots.set()
        await undo
        facts = (await rig.see(CallAmended)).result.facts
    assert list(project.sides(facts)) == ["a"]
    assert not (project.root / "b").exists()


async def test_both_tries_of_a_sandboxed_command_count_and_its_placeholders_do_not(project):
    skip_without_sandbox()
    project.sh("""echo 'echo x >> a; echo x > "$HOME/made"' > job""")
    [facts] = await project.run(bash("sh job"), mode=Mode.AUTO, user=User(True))
    assert (project.sides(facts), facts.uncovered) == ({"a": (None, b"x\nx\n")}, "")


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (bash("rm -r build"), []),
        (bash("rm -r src big ../out"), []),
        (bash("rm huge"), ["undo cannot restore huge (too much to save)"]),
        (bash("touch huge"), []),
        (bash("make"), ["if it changes huge, undo cannot restore that (too much to save)"]),
        (bash("git clean -fdx src"), ["deletes git-ignored files too: src/a.log", "if it changes"]),
        (bash("make", run_in_background=True), ["if it changes huge, undo cannot restore that"]),
        (bash("rm src/b"), []),
        (write("../out", "x"), []),
    ],
)
async def test_the_dialog_says_beforehand_what_undo_cannot_restore(
    project, call, said, monkeypatch
):
    monkeypatch.setattr(snapshot_tracker, "_DIALOG_PATIENCE_SECONDS", 30)
    project.sh(f"""git init; printf 'build/\\n*.log\\n' > .gitignore; mkdir build src
        touch build/a src/a.log src/b; {BIG} > big; truncate -s 2G huge""")
    user = User(False)
    await project.run(call, mode=Mode.ASK, user=user)
    told = [c.text for c in user.requests[0].checks if "undo" in c.text or " too" in c.text]
    for text, start in zip(told, said, strict=True):
        assert text.startswith(start.format(parent=project.root.parent))


async def test_a_temporary_store_goes_with_its_agent(project, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.environ["TMPDIR"])
    async with project.rig(bash("touch a"), snapshots=None) as rig:
        await rig.ask()
        [folder] = Path(os.environ["TMPDIR"]).glob("agentrepl-snapshots-*")
        assert BlobStore(folder).get(rig.results[0].facts.changes[0].after.blob) == b""
    assert not folder.exists()


STEPS = st.tuples(
    st.sampled_from(["echo 1 > {0}", "echo 2 > {0}", "rm -r {0}", "mkdir {0}", "chmod +x {0}"])
    | st.sampled_from(["ln -s {1} {0}", "mv {0} {1}", "cp -r {0} {1}"]),
    *[st.sampled_from(["a", "b", "a/a", "a/b", "b/a"])] * 2,
    st.booleans(),
)


@settings(max_examples=20)
@given(st.lists(STEPS, min_size=4, max_size=12))
def test_the_difference_of_two_snapshots_is_that_of_the_files(tmp_path_factory, steps):
    project = Project(tmp_path_factory.mktemp("case"))
    scanner = undo_scanner.Scanner(project.root, undo_scanner.FileSaver(project.objects))
    for template, *names, pauses in steps:
        time.sleep(0.035 * pauses)  # past one tick, files are trusted without being read
        old, before = contents(project.root), scanner.snapshot(lambda: None)
        project.sh(template.format(*names) + " || true")
        new, after = contents(project.root), scanner.snapshot(lambda: None, follows_command=True)
        found = {
            path: tuple(state and (project.objects.get(state.blob), state.mode) for state in sides)
            for path, sides in compare(Snapshot(before), Snapshot(after)).steps.items()
        }
        assert found == {p: s for p in old | new if (s := (old.get(p), new.get(p)))[0] != s[1]}
    scanner.close()
