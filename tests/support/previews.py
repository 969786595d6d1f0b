"""Previews outside an agent, and the property that one shows what the real run then does.

Run as a module, it checks that property as a user who is not root.
"""

import asyncio
import functools
import hashlib
import os
import random
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from attrs import evolve

from agentrepl.agent.approval.command_preview import CommandPreview
from agentrepl.agent.approval.judgement import Judgement
from agentrepl.core.effects import Effects
from agentrepl.core.fs import diffs
from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.audit import DecidedBy
from agentrepl.policy.preview import overlay
from agentrepl.policy.secrets.registry import SecretRegistry
from agentrepl.tools.shell.environment import ShellEnvironment
from tests.support.judging import policy_for

NOBODY = 65534
SYSTEM_PYTHON = "/usr/bin/python3"
_PROJECT = r"""
mkdir -p src/deep build empty; seq 1 30 >a; seq 5 9 >src/b; echo c >src/deep/c; echo o >build/o
printf '\0\1\2' >bin; ln -s a link; ln -s src door; echo build/ >.gitignore; echo x >'odd, name'
git init -q --template=; git add -A; git -c user.name=a -c user.email=a commit -qm a
"""
_NAMES = ("a", "src", "src/b", "src/deep", "src/deep/c", "build", "build/o", "bin", "link", "door")
_NAMES += ("empty", "new", "src/new", "'odd, name'", "door/b", "é")
# No folder is copied into itself: how far that gets depends on the order of a listing.
_STEPS = (
    *("rm -rf {0}", "rm -rf {0}; mkdir {0}", "rm -rf {0}; mkdir {0}; echo n >{0}/b", "mv {0} {1}"),
    *(
        "cp -RP {0} copy",
        "cp {0} {1}",
        "echo more >>{0}",
        "sed -i 2d {0}",
        "printf 'x\\0' >{0}",
        ": >{0}",
    ),
    *(
        "ln -sfn {0} {1}",
        "chmod 750 {0}",
        "touch {0}",
        "mkdir -p {0}/sub",
        "rm -rf {0}; seq 3 >{0}",
    ),
    *("git checkout -q .", "git clean -qfdx", "git rm -rqf {0}", "echo >locked; chmod 0 locked"),
)


@functools.cache
def _problem():
    with tempfile.TemporaryDirectory() as folder:
        return overlay.problem(Workspace(Path(folder)))


@pytest.fixture
def previews_work():
    if _problem():
        pytest.skip(_problem())


async def preview(
    root, command, *, show=lambda _: None, exported=None, seconds=None, added=(), **rules
):
    policy = evolve(policy_for(root, **rules), workspace=Workspace(root).adding(added))
    effects, environment = Effects(runs=command, time_limit_seconds=seconds), ShellEnvironment()
    environment.update(exported or {})
    judged = Judgement(policy, effects, root, policy.judge(effects, tool="bash"), DecidedBy.POLICY)
    return await CommandPreview(judged, environment, SecretRegistry(), is_automatic=False).run(show)


def tree(root, *, with_times=False):
    """Each entry's mode and content, read with none of the product's code."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in (*folders, *files)):
            status, data = path.lstat(), b""
            if stat.S_ISLNK(status.st_mode):
                data = os.fsencode(os.readlink(path))
            elif stat.S_ISREG(status.st_mode):
                if not status.st_mode & 0o400:
                    path.chmod(0o400)
                data = path.read_bytes()
            times = (status.st_ctime_ns, status.st_mtime_ns) * with_times
            found[str(path.relative_to(root))] = (status.st_mode, data, *times)
    return found


def _real_changes(before, after):
    """Each file that differs, and each folder that no file tells of."""
    changes = {}
    for name in {*before, *after}:
        sides = before.get(name), after.get(name)
        files = [None if not x or stat.S_ISDIR(x[0]) else x for x in sides]
        folders = [x if x and stat.S_ISDIR(x[0]) else None for x in sides]
        if files[0] != files[1]:
            changes[name] = files
        is_empty = not any(other.startswith(f"{name}/") for other in (*before, *after))
        if folders[0] != folders[1] and (all(folders) or is_empty):
            changes[f"{name}/"] = folders
    return {name: sides for name, sides in changes.items() if not name.startswith(".git/")}


async def check_previews_are_true(seeds):
    for seed in seeds:
        chance = random.Random(seed)
        steps = chance.choices(_STEPS, k=6)
        command = "\n".join(step.format(*chance.sample(_NAMES, 2)) for step in steps)
        with tempfile.TemporaryDirectory() as folder:
            await _check(Path(os.path.realpath(folder)), command)


async def _check(root, command):
    subprocess.run(["bash", "-ec", _PROJECT], cwd=root, check=True)
    before, untouched = tree(root), tree(root, with_times=True)
    shown = await preview(root, command)
    assert tree(root, with_times=True) == untouched, command
    done = subprocess.run(["bash", "-c", command], cwd=root, capture_output=True)
    assert shown.exit_code == done.returncode, (command, shown)
    real = _real_changes(before, tree(root))
    listed = [each for each in shown.changes if not each.change.path.startswith(".git/")]
    names = [name for each in listed for name in (each.change.path, each.renamed_from) if name]
    assert sorted(names) == sorted(real), (command, sorted(names), sorted(real))
    for each in listed:
        change, (old, new) = each.change, real[each.change.path]
        if each.renamed_from:
            old, gone = real[each.renamed_from]
            assert (gone, old[1]) == (None, new[1]), command
        modes = [state and state.mode for state in (change.before, change.after)]
        assert modes == [side and side[0] for side in (old, new)], (command, each)
        if each.group or change.path.endswith("/"):
            continue
        if new:
            blob = hashlib.sha1(b"blob %d\0%s" % (len(new[1]), new[1])).hexdigest()
            assert change.after.blob == blob, (command, each)
        texts = [side[1] if side and stat.S_ISREG(side[0]) else b"" for side in (old, new)]
        if not any(b"\0" in text for text in texts):
            assert change.hunks == diffs.hunks(*map(bytes.decode, texts)), (command, each)


if __name__ == "__main__":
    asyncio.run(check_previews_are_true([0]))  # loads what another user may not be able to read
    sys._base_executable, sys.base_prefix = SYSTEM_PYTHON, "/usr"  # ours may be in root's home
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    asyncio.run(check_previews_are_true(range(int(sys.argv[1]), int(sys.argv[2]))))
