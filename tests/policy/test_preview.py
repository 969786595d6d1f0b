"""A preview shows what a command would change, and nothing that it does lasts."""

import asyncio
import fcntl
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.preview import overlay
from tests.support.previews import (
    SYSTEM_PYTHON,
    check_previews_are_true,
    preview,
    previews_work,  # noqa: F401
    tree,
)

pytestmark = pytest.mark.usefixtures("previews_work")
PYTHON = os.path.realpath(sys.executable)  # a virtual environment may lie in /tmp, out of sight
HOLDS_MEMORY = 'import time; held = b"x" * 30_000_000; time.sleep(99)'


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "a: work,space").mkdir()
    (root / "a").write_text("one\n")
    return root


def paths(shown):
    return [each.change.path for each in shown.changes]


async def test_a_preview_changes_nothing_and_shows_what_the_real_run_then_does():
    await check_previews_are_true(range(12))


@pytest.mark.skipif(os.getuid() != 0, reason="the test above ran as such a user")
@pytest.mark.skipif(not os.path.exists(SYSTEM_PYTHON), reason="that user needs a Python")
def test_the_same_holds_for_a_user_who_is_not_root():
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        os.chmod(home, 0o1777)
        done = subprocess.run(
            [sys.executable, "-m", "tests.support.previews", "100", "108"],
            cwd=Path(__file__).parents[2],
            env={"PATH": os.defpath, "HOME": home, "TMPDIR": home, "LANG": "C.UTF-8"},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr


async def test_nothing_lasts_outside_the_workspace_and_the_user_is_told(root):
    home, temp = Path.home(), Path(os.environ["TMPDIR"])
    (root / "out").symlink_to(home)
    shown = await preview(root, "echo x >out/x; echo y >/tmp/y; mkdir .git .agentrepl; true")
    assert (shown.exit_code, paths(shown)) == (0, [".agentrepl/", ".git/"])
    assert "it tried to write outside the workspace" in shown.caveats
    assert any("/tmp/y, outside the workspace" in each for each in shown.caveats)
    assert sorted(os.listdir(root)) == ["a", "out"]
    assert not [*home.iterdir(), *temp.glob("agentrepl-preview-*")]


@pytest.mark.parametrize("added", ["other", "."])
async def test_a_folder_that_was_added_to_the_workspace_is_not_written(root, tmp_path, added):
    (tmp_path / "other").mkdir()
    before = tree(tmp_path, with_times=True)
    shown = await preview(root, "touch ../other/x; rm a", added=[tmp_path / added])
    assert tree(tmp_path, with_times=True) == before
    assert paths(shown) == ["a"]
    assert "other/x, outside the workspace" in shown.caveats[0]


async def test_it_reaches_no_server_and_a_quiet_try_is_noticed(root, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as local:
        monkeypatch.chdir(Path.home())
        local.bind("s")
        local.listen()  # by a relative name, which the sandbox's mounts cannot find and cover
        port = tcp.getsockname()[1]
        quiet = await preview(root, f"(: >/dev/tcp/127.0.0.1/{port}) 2>/dev/null; true")
        connect = "import socket; socket.socket(socket.AF_UNIX).connect('s')"
        refused = await preview(root, f'cd ~ && {PYTHON} -Sc "{connect}"')
        for server in (tcp, local):
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                server.accept()
    assert (quiet.exit_code, quiet.caveats) == (0, ("it wanted the network",))
    assert "PermissionError" in refused.output.tail
    assert any("local socket" in each for each in refused.caveats)


async def test_it_cannot_read_what_the_sandbox_hides_even_by_name(root):
    (Path.home() / ".ssh").mkdir()
    (Path.home() / ".ssh" / "id_rsa").write_text("made-up key\n")
    (root / "notes.sql").write_text("made-up rows\n")
    command = "cat ~/.ssh/id_rsa notes.sql a | rev | tee copy"
    shown = await preview(root, command, ask=["read(*.sql)"])
    assert shown.changes[0].change.hunks[0].lines == ("+eno",)
    assert shown.caveats == ("your rules kept notes.sql from it",)


async def test_a_secret_is_listed_without_its_text(root):
    (root / ".env").write_text("API_TOKEN=k3Jd8sLq0Zx7Vb2Nm5\n")
    shown = await preview(root, "cp .env copy; cat .env; echo B=1 >>.env")
    assert paths(shown) == [".env", "copy"]
    assert "k3Jd8" not in repr(shown)


async def test_exports_apply_inside_and_run_nothing_outside(root):
    (root / "bin").mkdir()
    for name in ("mount", "bwrap", "unshare", "mkdir", "bash"):
        (root / "bin" / name).write_text(f"#!/bin/sh\ntouch '{root}/ran'\n")
        (root / "bin" / name).chmod(0o755)
    before = tree(root, with_times=True)
    shown = await preview(root, 'echo "$WORD"', exported={"WORD": "it's", "PATH": "bin"})
    assert (shown.output.tail, tree(root, with_times=True)) == ("it's", before)


@pytest.mark.parametrize("ending", ["cancel", "time", "exit"])
async def test_no_process_outlives_it(root, ending):
    lock, printed = Path.home() / "lock", asyncio.Event()
    lock.touch()
    command = "exec 9<~/lock; flock 9; trap '' TERM; setsid sleep 99 & echo up"
    command += "" if ending == "exit" else "; sleep 99"
    seconds = 0.5 if ending == "time" else None
    task = asyncio.create_task(
        preview(root, command, show=lambda _: printed.set(), seconds=seconds)
    )
    if ending == "cancel":
        await printed.wait()
        task.cancel()
    await asyncio.wait([task])
    if ending == "time":
        assert task.result().stop == "stopped at its limit of 0.5s"
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
    assert not list(Path(os.environ["TMPDIR"]).glob("agentrepl-preview-*"))


async def test_what_it_writes_is_limited(root, monkeypatch):
    monkeypatch.setattr(overlay, "MAX_BYTES", 1 << 20)
    for place in ("big", "/tmp/big", "/dev/shm/big"):
        shown = await preview(root, f"head -c 2M /dev/zero 2>/dev/null >{place}")
        assert shown.stop == "it wrote more than its limit of 1 MB and 100,000 files"


@pytest.mark.parametrize("place", ["home", "added", "workspace", "elsewhere"])
async def test_it_cannot_write_to_a_named_pipe_of_ours(root, tmp_path, place):
    (tmp_path / "added").mkdir()
    with tempfile.TemporaryDirectory(prefix=".", dir=Path(__file__).parent) as elsewhere:
        folders = {"home": Path.home(), "added": tmp_path / "added", "workspace": root}
        os.mkfifo(pipe := folders.get(place, Path(elsewhere)) / "pipe")
        with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
            own = "mkfifo /tmp/own; echo fine 1<>/tmp/own && echo ran >/dev/stdout"
            shown = await preview(root, f"echo x 1<>'{pipe}'; {own}", added=[folders["added"]])
            assert not reader.read()
    assert shown.output.tail.endswith("ran")


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        (f"for _ in 1 2 3; do {PYTHON} -Sc '{HOLDS_MEMORY}' & done", "64 MB of memory"),
        ("for _ in {1..30}; do setsid sleep 99 & done", "20 processes and threads"),
    ],
)
async def test_memory_and_processes_are_limited_in_sum(root, monkeypatch, command, limit):
    monkeypatch.setattr(overlay, "MAX_MEMORY_BYTES", 64 << 20)
    monkeypatch.setattr(overlay, "MAX_PROCESSES", 20)
    shown = await preview(root, f"kill -INT 1; kill -STOP 1; {command}; sleep 99")
    assert shown.stop == f"stopped at its limit of {limit}"


async def test_signals_work_as_in_a_real_run(root):
    shown = await preview(root, "yes | head -1; echo ${PIPESTATUS[0]}; kill $$")
    assert (shown.output.tail, shown.exit_code) == ("y\n141", 143)


async def test_a_cache_that_git_does_not_ignore_is_no_difference_from_the_real_run(root):
    shown = await preview(root, "mkdir __pycache__; touch __pycache__/a.pyc .coverage")
    assert [each.group for each in shown.changes] == [".coverage", "__pycache__/"]
    assert shown.differences([], is_whole=True) == []


async def test_a_new_folder_that_ignores_itself_counts_as_ignored(root):
    command = "mkdir .cache kept; echo '*' >.cache/.gitignore; touch .cache/x kept/x"
    shown = await preview(root, command + "; printf '*\\n!x' >kept/.gitignore")
    assert [each.group for each in shown.changes] == [".cache/", ".cache/", "", ""]
    assert shown.differences([], is_whole=True) == ["kept/.gitignore", "kept/x"]


async def test_odd_things_that_it_leaves_are_read_quickly_and_never_followed(root):
    (Path.home() / "mine").write_text("private\n")
    command = (
        "truncate -s 1T sparse; mkfifo pipe; ln -s ~ home; mkdir -p $(printf 'd/%.0s' {1..150})"
    )
    shown = await preview(root, command + "; touch $'\\xff'")
    assert [path[:6] for path in paths(shown)] == ["d/d/d/", "home", "pipe", "sparse", "\ufffd"]
    assert shown.caveats == ("some of its changes could not be listed",)


async def test_a_rename_that_the_overlay_cannot_make_is_owned_up_to(root):
    (root / "src").mkdir()
    shown = await preview(root, f"{PYTHON} -Sc \"import os; os.rename('src', 'lib')\"")
    assert "it renames a folder, which a preview cannot" in shown.caveats


async def test_git_can_move_a_folder(root):
    setup = "mkdir -p src/old/in; echo b >src/old/in/b; ln -s ../../a src/old/link; chmod 750 src"
    subprocess.run(["bash", "-ec", f"{setup}; git init -q; git add -A"], cwd=root, check=True)
    before = tree(root, with_times=True)
    shown = await preview(root, "cd src && git mv old/in old/on && git mv old new")
    moves = {each.renamed_from: each.change.path for each in shown.changes if not each.group}
    assert moves == {"src/old/in/b": "src/new/on/b", "src/old/link": "src/new/link"}
    assert (shown.exit_code, shown.caveats, tree(root, with_times=True)) == (0, (), before)


async def test_a_folder_that_cannot_be_copied_up_is_left_as_it_is(root, monkeypatch):
    monkeypatch.setattr(overlay, "MAX_BYTES", 1 << 20)
    setup = "mkdir src; echo b >src/b; git init -q; git add -A; head -c 2M /dev/zero >src/big"
    subprocess.run(["bash", "-ec", setup], cwd=root, check=True)
    shown = await preview(root, "git mv src lib")
    assert (paths(shown), shown.caveats) == ([], ("it renames a folder, which a preview cannot",))


def test_a_folder_is_not_copied_up_through_a_link(tmp_path):
    lower, upper = tmp_path / "lower", tmp_path / "far/upper"
    for folder in (lower / "src", tmp_path / "beside/in", upper, tmp_path / "far/beside"):
        folder.mkdir(parents=True)
    (lower / "src/link").symlink_to("../../beside")
    for name in ("src", "src/link/in"):
        overlay._copy_up(Path(name), lower, upper)
    assert os.listdir(tmp_path / "far/beside") == []


async def test_files_and_folders_are_on_one_device(root):
    shown = await preview(root, "touch new; stat -c %d . a new | uniq | wc -l")
    assert shown.output.tail == "1"


async def test_a_file_that_the_user_saves_meanwhile_is_owned_up_to(root):
    command = "echo two >>a; echo up; until grep -q mine b; do sleep 0.01; done"

    def save(_):
        time.sleep(0.02)  # past a tick of the file system's clock
        for name in "ab":
            (root / name).write_text("mine\n")

    (root / "b").touch()
    shown = await preview(root, command, show=save)
    assert "a changed while it ran" in shown.caveats


def test_a_missing_program_is_named_with_its_package(root, monkeypatch):
    monkeypatch.setenv("PATH", str(root))
    assert overlay.problem(Workspace(root)).endswith("install bubblewrap")


async def test_a_program_that_the_preview_cannot_see_is_a_caveat_even_behind_a_pipe(root):
    shown = await preview(root, "in-a-temporary-venv -q 2>&1 | tail -3")
    assert (shown.exit_code, paths(shown)) == (0, [])
    assert "a program was not found" in shown.caveats[0]
