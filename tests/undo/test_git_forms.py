"""What is read of git's own files, against the real git, in each form that it can keep them."""

import itertools
import subprocess

import pytest

from agentrepl.core.fs.walk import Globs, walk
from agentrepl.undo.git_files import GitIndex, history_stamp
from tests.support.desk import shell

COMMIT = "git -c user.name=a -c user.email=a@b commit -qm x"
STASH = "git -c user.name=a -c user.email=a@b stash -q"
FILL = f"mkdir -p d/e far; touch a d/b d/e/c far/f caf\xe9; git add .; {COMMIT}"
WORKTREE = f"git init -q ../main; (cd ../main; {COMMIT} --allow-empty; git worktree add -q ../work)"


def repository(tmp_path, start="git init -q"):
    root = tmp_path / "work"
    root.mkdir()
    try:
        shell(root, start)
    except subprocess.CalledProcessError:
        if "reftable" not in start:
            raise
        pytest.skip("this git has no reftable")
    return root


def listed(root):
    entries = walk(root, root, Globs(["*"]), lambda: None)
    ours = {entry.path.removeprefix(f"{root}/") for entry in entries if entry.is_file()}
    gits = shell(root, "git ls-files -zo --exclude-standard").decode().split("\0")[:-1]
    return ours, set(gits)


@pytest.mark.parametrize(
    ("start", "then"),
    [
        ("git init -q", "git update-index --index-version 4"),
        ("git init -q", "git update-index --index-version 4 --split-index; echo >a; git add a"),
        (
            "git init -q",
            "git sparse-checkout init --cone; git -c index.sparse sparse-checkout set d",
        ),
        ("git init -q --object-format=sha256", ":"),
        (WORKTREE.replace("init", "init --object-format=sha256"), ":"),
    ],
)
def test_the_index_is_read_in_every_form(tmp_path, start, then):
    root = repository(tmp_path, start)
    shell(root, f"{FILL}; {then}; touch d/new; git add -N d/new")
    index = GitIndex(str(root))
    for name in ("a", "d/e/c", "d/new", "cafe\u0301"):
        assert index.tracks(f"{root}/{name}", False), name
    assert index.tracks(f"{root}/far", True)
    assert not index.tracks(f"{root}/d/other", False)


@pytest.mark.parametrize("init", ["init", "init --ref-format=reftable"])
@pytest.mark.parametrize("start", ["git init -q", WORKTREE])
def test_commits_and_stashes_are_noticed_and_a_status_is_not(tmp_path, start, init):
    root = repository(tmp_path, start.replace("init", init))
    stamps = [history_stamp(str(root))]
    for command in (FILL, "echo > a; git status", STASH, "git stash drop"):
        shell(root, command)
        stamps.append(history_stamp(str(root)))
    assert [old != new for old, new in itertools.pairwise(stamps)] == [True, False, True, True]


@pytest.mark.parametrize(
    "rule",
    ["Icon\r\r", "Icon[\r]", "a\t", "a\fb", "a[[:digit:]]", "a[![:alpha:]]", "a\\  ", "a\\\\ "],
)
def test_odd_rules_mean_what_they_do_to_git(tmp_path, rule):
    root = repository(tmp_path)
    shell(root, r"mkdir Icon; touch Icon/i $'Icon\r' a a1 ab $'a\t' $'a\fb' 'a ' 'a\'")
    (root / ".gitignore").write_bytes(f"{rule}\n".encode())
    ours, gits = listed(root)
    assert ours == gits


@pytest.mark.parametrize(
    "hide",
    [
        'echo a >> "$(git rev-parse --git-path info/exclude)"',
        "echo a > ~/'my #1'; git config --global core.excludesFile '~/my #1'",
        "echo a > ~/i; echo b > ~/.config/git/ignore; git config --global core.excludesfile ~/i",
        "echo a > ~/i; printf '[core]\\n excludesFile = ~/i ; mine\\n' > ~/.config/git/config",
    ],
)
def test_a_worktree_obeys_the_shared_and_the_users_own_rules(tmp_path, hide):
    root = repository(tmp_path, WORKTREE)
    shell(root, f"touch a b; mkdir -p ~/.config/git; {hide}")
    assert listed(root) == ({"b"}, {"b"})
