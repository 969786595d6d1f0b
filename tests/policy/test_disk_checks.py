import os
import subprocess

import pytest

from agentrepl.core.decision import Decision, Finding, Risk, Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy import disk_checks

INSIDE = "✓ stays inside the workspace"


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    monkeypatch.setattr(disk_checks, "_BUDGET_SECONDS", 60)


def git(root, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def put(root, *names, text="x\n"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def commit(root):
    for command in ("init", "add .", "commit -m start"):
        git(root, *command.split())


@pytest.fixture
def root(tmp_path):
    root = tmp_path.resolve() / "app"
    put(root, "src/a.py", "src/b.py", "*.py", "c.py")
    put(root, ".gitignore", text="build/\n*.log\n")
    commit(root)
    return root


def shown(root, effects, **touched):
    paths = {kind: tuple(root / name for name in names) for kind, names in touched.items()}
    finding = Finding("it", Verdict.ASK, Risk.HIGH, "", **paths)
    found = disk_checks.run_checks(
        Decision(Verdict.ASK, "", findings=(finding,)), effects, Workspace(root)
    )
    return [f"{'!' if check.is_warning else '✓'} {check.text}" for check in found]


def deleting(root, *names):
    return shown(root, Effects(runs="a command"), deletes=names)


def writing(root, name):
    return shown(root, Effects(writes=(root / name,)))


def test_a_deletion_is_counted_once_and_links_are_not_followed(root):
    put(root, "build/a", "build/deep/b")
    (root / "build/src").symlink_to(root / "src")
    assert deleting(root, "build", "build/deep", "missing") == [
        "! deletes build/: 3 files",
        "! git-ignored files in build/",
    ]
    assert deleting(root, "build/src")[0] == "! deletes build/src: a link"


def test_counting_stops_at_ten_thousand(root):
    put(root, "build/a")
    for number in range(10_000):
        os.link(root / "build/a", root / f"build/{number}")
    assert deleting(root, "build")[0] == "! deletes build/: over 10,000 files"
    (root / "build/a").unlink()
    assert deleting(root, "build")[0] == "! deletes build/: 10,000 files"


def test_many_paths_share_a_line(root):
    put(root, *"abcde")
    assert deleting(root, *"abcde") == [
        "! deletes a and 4 more: 5 files",
        "! untracked, so git has no copy: a and 4 more",
    ]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("c.py", "! uncommitted changes in c.py"),
        ("src/b.py", "! uncommitted changes in src/b.py"),
        ("src/a.py", "✓ no uncommitted changes in src/a.py"),
        ("*.py", "✓ no uncommitted changes in *.py"),
        ("new/-n", "! untracked, so git has no copy: new/-n"),
        ("a.log", "! ignored, so git has no copy: a.log"),
        ("build/x/y", "! ignored, so git has no copy: build/x/y"),
        (".git/HEAD", "! could not check with git: .git/HEAD"),
    ],
)
def test_a_file_that_is_overwritten_shows_whether_git_has_it(root, name, line):
    put(root, "c.py", "src/b.py", "new/-n", "a.log", "build/x/y", text="changed\n")
    git(root, "add", "src/b.py")
    assert set(writing(root, name)) == {line, INSIDE}


def test_a_folder_has_the_worst_state_in_it(root):
    put(root, "src/__pycache__/a.pyc")
    assert deleting(root, "src")[1] == "✓ no uncommitted changes in src/"
    put(root, "src/new.py")
    assert deleting(root, "src")[1] == "! untracked files in src/"
    put(root, "src/a.py", text="changed")
    assert deleting(root, "src")[1] == "! uncommitted changes in src/"


def test_a_change_that_git_was_told_to_overlook_does_not_pass(root):
    git(root, "update-index", "--assume-unchanged", "c.py")
    put(root, "c.py", text="changed")
    assert writing(root, "c.py") == ["! could not check with git: c.py", INSIDE]


def test_a_nested_repository_answers_for_itself(root):
    put(root, "lib/inner/a")
    commit(root / "lib/inner")
    commit(root)
    put(root, "lib/inner/a", text="changed")
    assert writing(root, "lib/inner/a")[0] == "! uncommitted changes in lib/inner/a"
    assert deleting(root, "lib")[1:] == ["! a git repository is in lib/"]


def test_outside_paths_are_shown_in_full(root):
    put(root.parent, "app2/x")
    other = root.parent / "app2/x"
    assert writing(root, other) == [
        f"! writes outside the workspace: {other}",
        f"! not in a git repository: {other}",
    ]
    assert shown(root, Effects(reads=(other,))) == [f"! reads outside the workspace: {other}"]


def test_a_command_is_never_said_to_stay_inside(root):
    assert shown(root, Effects(runs="make >out"), writes=["out", "/dev/null"]) == []
    assert shown(root, Effects(fetches=("http://localhost/",))) == []
    assert writing(root, "out") == [INSIDE]


def test_nothing_of_the_repository_runs_and_its_index_is_untouched(root):
    mark = root.parent / "ran"
    put(root, ".gitattributes", text="c.py filter=One\nsrc/* filter=two\n")
    put(root, ".git/hooks/post-index-change", text=f"#!/bin/sh\ntouch {mark}\n")
    (root / ".git/hooks/post-index-change").chmod(0o755)
    for key in ("filter.One.clean", "filter.two.process", "core.fsmonitor"):
        git(root, "config", key, f"touch {mark}")
    git(root, "config", "filter.One.required", "true")
    put(root, "c.py", "src/a.py", text="y\n")  # of the same size, so git must read them
    os.utime(root / "src/b.py", (1, 1))
    index = (root / ".git/index").read_bytes()
    assert deleting(root, "c.py", "src")[2:] == ["! uncommitted changes in c.py, src/"]
    assert not mark.exists()
    assert (root / ".git/index").read_bytes() == index


def test_a_git_in_the_workspace_is_not_run(root, monkeypatch):
    put(root, "bin/git", text=f"#!/bin/sh\n: >{root}/ran\n")
    (root / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", str(root / "bin"))
    assert writing(root, "c.py")[0] == "! could not check with git: c.py"
    assert not (root / "ran").exists()


def test_a_check_that_ran_out_of_time_does_not_pass(root, monkeypatch):
    monkeypatch.setattr(disk_checks, "_BUDGET_SECONDS", 0)
    assert deleting(root, "src") == [
        "! deletes src/: could not count its files",
        "! could not check with git: src/",
    ]
