import asyncio
import fcntl
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from agentrepl.core.calls import Status
from agentrepl.core.fs.folders import data_folder, state_folder
from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.sandbox.bubblewrap import Sandbox
from agentrepl.tools.shell import reaper
from tests.support.context import ToolContext, until

PROTECTED = "a write to a protected path"
# The lock is free again once every process of the command has ended.
STUBBORN = "exec 9>lock; flock 9; trap '' TERM; setsid sleep 99 & touch ready; sleep 99 | cat"


class Confined(ToolContext):
    """The real tools, with their processes in a sandbox."""

    def __init__(self, root):
        super().__init__(root)
        self.sandbox = Sandbox(self.workspace)

    async def start_process(self, argv, *, cwd, **options):
        argv = self.sandbox.wrap(argv, cwd=cwd)
        return await super().start_process(argv, cwd=cwd, **options)

    async def bash(self, command, **more):
        return await self.call("bash", command=command, **more)

    async def output(self, command):
        result = await self.bash(command)
        assert result.status is Status.SUCCEEDED, result.text
        return result.shown.strip()

    async def stopped(self, command):
        result = await self.bash(command)
        assert result.status is Status.FAILED
        return self.sandbox.stopped(result.text)

    async def close(self):
        await self.state.aclose()
        self.sandbox.close()


@pytest.fixture(scope="module")
def bubblewrap():
    probe = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    if not shutil.which("bwrap") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("bubblewrap does not work here")


@pytest.fixture
async def confine(bubblewrap, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", None)
    made = []

    def confine(root):
        root.mkdir(exist_ok=True)
        made.append(Confined(root))
        assert made[-1].sandbox.problem() == ""
        return made[-1]

    yield confine
    for box in made:
        await box.close()


@pytest.fixture
def box(confine, tmp_path):
    return confine(tmp_path / "app")


def put(path, text="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def is_free(lock):
    with open(lock) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


async def test_a_command_writes_in_the_workspace_and_nowhere_else(box):
    await box.output("touch made")
    assert (box.root / "made").exists()
    (box.root / "link").symlink_to(Path.home())
    for target in ("../beside", "~/file", "link/file"):
        assert await box.stopped(f"touch {target}") == "a write outside the workspace"
    assert (os.listdir(Path.home()), os.listdir(box.root.parent)) == ([], ["app"])


async def test_the_temp_folder_is_private_and_lasts_until_the_end(box, confine):
    name = await box.output("f=$(mktemp); echo kept >$f; echo $f")
    assert await box.output(f"cat {name}") == "kept"
    assert not os.path.exists(name)
    other = confine(box.root)
    assert await other.stopped(f"cat {name}") == ""
    await other.close()
    await box.close()
    assert os.listdir(os.environ["TMPDIR"]) == []


@pytest.mark.parametrize("exists", [True, False])
async def test_protected_paths_cannot_be_made_changed_or_moved(box, exists):
    if exists:
        for name in (".git/hooks/a", ".agentrepl/config.toml", ".envrc"):
            box.put(name)
    before = sorted(os.walk(box.root))
    for command in (
        "mkdir -p .agentrepl && touch .agentrepl/config.toml",
        "mkdir -p .git/hooks && touch .git/hooks/b",
        "touch .envrc",
        "mv .git moved",
        "mv .agentrepl moved",
    ):
        assert await box.stopped(command) == PROTECTED
    await until(lambda: sorted(os.walk(box.root)) == before)


async def test_git_reads_a_repository_above_the_workspace_and_sees_no_placeholder(confine):
    subprocess.run(["git", "init", "-q", Path.home()], check=True)
    box = confine(Path.home() / "part")
    box.put("a")
    assert await box.output("git status --porcelain -uall") == "?? part/a"
    assert await box.stopped("git add a") == PROTECTED


async def test_a_repository_right_in_the_temp_folder_can_be_written(confine):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        subprocess.run(["git", "init", "-q", folder], check=True)
        box = confine(Path(folder))
        await box.output("touch made")
        await box.close()


async def test_a_nested_repository_is_read_only(box):
    box.put("vendor/lib/.git/config")
    await box.output("touch vendor/lib/a")
    assert await box.stopped("touch vendor/lib/.git/config") == PROTECTED


async def test_protection_outlasts_the_instance_that_made_the_placeholder(box, confine):
    other = confine(box.root)
    await other.bash("sleep 99", run_in_background=True)
    later = "touch ready; until [ -e go ]; do sleep .01; done; mkdir -p .git/hooks; touch done"
    await box.output(f"({later}) >/dev/null 2>&1 &")
    await until((box.root / "ready").exists)
    await other.close()
    box.put("go")
    await until(lambda: sorted(os.listdir(box.root)) == ["done", "go", "ready"])


async def test_a_placeholder_that_the_user_filled_is_kept(box):
    await box.bash("sleep 99", run_in_background=True)
    box.put(".agentrepl/config.toml", "# mine")
    await box.close()
    assert sorted(path.name for path in box.root.rglob("*")) == [".agentrepl", "config.toml"]


async def test_placeholders_left_by_a_crash_go_with_the_next_command(box):
    crash = (
        "import os, sys; from agentrepl.policy.sandbox.bubblewrap import Sandbox, Workspace;"
        "Sandbox(Workspace(sys.argv[1])).wrap(['true'], cwd='.'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", crash, box.root], check=True)
    assert ".git" in os.listdir(box.root)
    await box.output("true")
    await until(lambda: os.listdir(box.root) == [])


def test_a_command_that_never_started_leaves_nothing(box):
    box.sandbox.wrap(["true"], cwd=box.root)
    box.sandbox.close()
    assert os.listdir(box.root) == []


@pytest.mark.parametrize("place", [".", "app"])
async def test_secrets_at_home_are_hidden(confine, place):
    for name in (".ssh/id_ed25519", ".netrc", ".config/gh/hosts.yml", "notes"):
        put(Path.home() / name, name)
    box = confine(Path.home() / place)
    assert await box.output("cat ~/.ssh/* ~/.netrc ~/.config/gh/* ~/notes 2>&-; true") == "notes"


async def test_the_home_folder_can_be_the_workspace(confine):
    home = Path.home()
    put(home / ".profile", "echo profile")
    put(home / ".config/other")
    box = confine(home)
    await box.output("touch made .config/other")
    for command in ("touch .profile", "touch .zshrc", "mkdir .config/agentrepl/a", "mv .config b"):
        assert (await box.bash(command)).status is Status.FAILED
    assert (await box.output("git config --list; bash -lc true")).endswith("profile")
    await box.close()
    names = sorted(path.name for path in home.rglob("*"))
    assert names == [".config", ".profile", "made", "other"]


async def test_a_workspace_behind_a_link_works(confine, tmp_path):
    (tmp_path / "real place").mkdir()
    (tmp_path / "link").symlink_to("real place")
    await confine(tmp_path / "link").output("touch made")
    assert (tmp_path / "real place/made").exists()


async def test_without_a_proxy_there_is_no_network(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f": </dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        subprocess.run(["bash", "-c", connect], check=True)
        assert "Connection refused" in (await box.bash(connect)).text


@pytest.mark.parametrize("place", ["HOME", "TMPDIR", "workspace"])
async def test_a_socket_of_the_host_is_out_of_reach(box, place):
    path = f"{os.environ.get(place, box.root)}/s"
    code = f"import socket; socket.socket(socket.AF_UNIX).connect({path!r})"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)
        server.listen()
        subprocess.run(["python3", "-c", code], check=True)
        assert "Errno" in (await box.bash(f'python3 -c "{code}"')).text


async def test_a_command_has_no_capabilities_and_sees_no_other_process(box):
    assert int((await box.output("grep CapEff /proc/self/status")).split()[1], 16) == 0
    assert await box.output("echo /proc/[0-9]*") == "/proc/1 /proc/2"


async def test_the_folder_and_the_exit_code_come_through(box):
    await box.output("mkdir sub; cd sub")
    assert await box.output("pwd") == str(box.root / "sub")
    assert (await box.bash("exit 7")).facts.exit_code == 7


async def test_saved_output_can_be_read_but_not_changed(box):
    saved = (await box.bash("seq 100000")).output_file
    assert await box.output(f"grep -x 50000 {saved}") == "50000"
    assert await box.stopped(f"touch {saved}")


@pytest.mark.parametrize("way", ["interrupt", "timeout", "kill", "close"])
async def test_every_way_of_ending_a_command_ends_all_of_it(box, way, monkeypatch):
    monkeypatch.setattr(reaper, "GRACE_SECONDS", 0.1)
    more = {"timeout": {"timeout": 2000}, "kill": {"run_in_background": True}}.get(way, {})
    command = f"({STUBBORN}) &" if way == "close" else STUBBORN
    call = asyncio.create_task(box.bash(command, **more))
    await until((box.root / "ready").exists)
    if way == "interrupt":
        call.cancel()
    await asyncio.wait([call])
    if way in ("kill", "close"):
        assert not is_free(box.root / "lock")
        await (box.call("bash_kill", id="job1") if way == "kill" else box.close())
    await until(lambda: is_free(box.root / "lock"))
    await until(lambda: sorted(os.listdir(box.root)) == ["lock", "ready"])


def fake_bwrap(folder, script, monkeypatch):
    put(folder / "bwrap", f"#!/bin/sh\n{script}\n")
    (folder / "bwrap").chmod(0o755)
    (folder / "bash").symlink_to(shutil.which("bash"))
    monkeypatch.setenv("PATH", str(folder))


@pytest.mark.skipif(sys.platform != "linux", reason="there is no sandbox to look for")
class TestWithoutBubblewrap:
    def test_one_in_the_workspace_is_not_used(self, tmp_path, monkeypatch):
        fake_bwrap(tmp_path / "bin", "exit 0", monkeypatch)
        sandbox = Sandbox(Workspace(tmp_path))
        assert sandbox.problem().endswith("install bubblewrap")
        with pytest.raises(OSError, match="install bubblewrap"):
            sandbox.wrap(["true"], cwd=tmp_path)

    def test_one_that_fails_is_tried_once_and_quoted(self, tmp_path, monkeypatch):
        script = f"echo >>{tmp_path}/tries; echo 'bwrap: not permitted' >&2; exit 1"
        fake_bwrap(tmp_path / "bin", script, monkeypatch)
        (tmp_path / "app").mkdir()
        sandbox = Sandbox(Workspace(tmp_path / "app"))
        assert "(bwrap: not permitted)" in sandbox.problem() == sandbox.problem()
        assert (tmp_path / "tries").read_text() == "\n"
        assert os.listdir(tmp_path / "app") == []

    @pytest.mark.parametrize(("switch", "advice"), [("1", "AppArmor"), ("0", "container allows")])
    def test_ubuntus_restriction_is_named(self, tmp_path, monkeypatch, switch, advice):
        fake_bwrap(tmp_path / "bin", "echo 'bwrap: not permitted' >&2; exit 1", monkeypatch)
        (tmp_path / "switch").write_text(f"{switch}\n")
        monkeypatch.setattr(
            "agentrepl.policy.sandbox.bubblewrap.APPARMOR_SWITCH", tmp_path / "switch"
        )
        (tmp_path / "app").mkdir()
        assert advice in Sandbox(Workspace(tmp_path / "app")).problem()


def test_the_probe_needs_nothing_from_the_usual_folders(bubblewrap, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "defpath", "/nowhere")
    sandbox = Sandbox(Workspace(tmp_path))
    assert sandbox.problem() == ""
    sandbox.close()


def test_macos_is_told_that_there_is_none(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert Sandbox(Workspace(tmp_path)).problem() == "there is no sandbox for macOS yet"


@pytest.mark.parametrize(
    ("output", "what"),
    [
        ("curl: (6) Could not resolve host: example.com", "no direct network"),
        ("npm error code EAI_AGAIN", "no direct network"),
        ("error: gpg failed to sign the data", "your keys are hidden"),
        ("curl: (7) Failed to connect to localhost port 80: Connection refused", ""),
        ("OSError: [Errno 30] Read-only file system: '/a/.cache'", "a write outside the workspace"),
        ("OSError: [Errno 30] Read-only file system: '.git/x'", PROTECTED),
        ("bwrap: Can't chdir to /tmp/a", "it could not start"),
        ("FAILED test_network.py - assert 1 == 2\n./run: Permission denied", ""),
    ],
)
def test_output_shows_what_was_stopped(tmp_path, output, what):
    assert Sandbox(Workspace(tmp_path)).stopped(output) == what


async def test_logs_are_hidden_but_a_saved_output_that_is_named_is_not(box):
    named, other = (data_folder() / f"outputs/output-{digit * 16}.txt" for digit in "01")
    logs = [data_folder() / "conversations/a/log.jsonl", state_folder() / "audit.jsonl"]
    for path in (named, other, *logs):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("words")
    listed = await box.output(f"cat {named}; echo; find {data_folder()} {state_folder()} -type f")
    assert listed.split() == ["words", str(named)]
    assert await box.stopped(f"touch {named}")


async def test_claude_codes_rules_cannot_be_changed_or_moved_away(confine, tmp_path):
    settings = tmp_path / "app/.claude/settings.json"
    settings.parent.mkdir(parents=True)
    settings.write_text("{}")
    tools = confine(tmp_path / "app")
    for command in ("echo > .claude/settings.json", "rm -r .claude", "mv .claude old"):
        assert (await tools.bash(command)).status is Status.FAILED
    assert settings.read_text() == "{}"


@pytest.mark.parametrize("has_folder", [True, False])
async def test_claude_codes_missing_settings_cannot_be_made(box, has_folder):
    if has_folder:
        box.put(".claude/notes.md")
    before = sorted(os.walk(box.root))
    for name in ("settings.json", "settings.local.json"):
        assert await box.stopped(f"mkdir -p .claude; echo {{}} > .claude/{name}") == PROTECTED
    await until(lambda: sorted(os.walk(box.root)) == before)
