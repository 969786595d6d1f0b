import asyncio
import os
import re
import resource
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from agentrepl.core.calls import LiveOutput, Status
from agentrepl.tools.shell import reaper
from tests.support.context import is_alive, until

STUBBORN = "echo a; trap '' TERM; sh -c 'echo $$ >pid; exec sleep 99' | cat"


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(reaper, "GRACE_SECONDS", 0.1)


async def bash(tools, command, **more):
    return await tools.call("bash", command=command, **more)


async def written_pid(tools):
    path = tools.root / "pid"
    await until(lambda: path.exists() and path.read_text())
    return int(path.read_text())


@pytest.mark.parametrize(
    ("command", "text", "code"),
    [
        ("echo out; echo err >&2", "out\nerr", 0),
        ("false", "(no output)\n[Exit code 1]", 1),
        ("cat", "(no output)", 0),
        ("read -p 'ok? ' x", "(no output)\n[Exit code 1]", 1),
        (r"printf 'a\377\000b'", "a\ufffdb", 0),
        (r"printf '1%%\r50%%\r100%%\n'", "100%", 0),
        ("echo 'a != b' | { cat; } # note", "a != b", 0),
        ("cat <<'E'\n$x \\\nE", "$x \\", 0),
        ("kill -9 $$", "(no output)\n[Exit code 137]", 137),
        ("yes | head -1", "y", 0),
        ("trap 'echo bye' EXIT", "bye", 0),
        ("echo late > >(cat)", "late", 0),
    ],
)
async def test_a_command_gives_its_output_and_exit_code(tools, command, text, code):
    result = await bash(tools, command, description="Try it")
    assert (result.text.partition("\n[A child")[0], result.facts.exit_code) == (text, code)
    assert (result.status, result.error) == (Status.FAILED if code else Status.SUCCEEDED, "")
    assert result.facts.cpu_seconds >= 0


@pytest.mark.parametrize(
    "command",
    ["true\nnosuch", 'echo "open', "if; then", "set -x; true", "set -eu; exit 4", "echo $0 $#"],
)
async def test_messages_are_those_of_plain_bash(tools, command):
    plain = subprocess.run(
        ["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    result = await bash(tools, command)
    assert (result.output, result.facts.exit_code) == (plain.stdout, plain.returncode)


async def test_one_call_cannot_break_the_next(tools):
    await bash(tools, "set -e")
    assert (await bash(tools, "false; echo on")).text == "on"
    assert (await bash(tools, "exit 3")).facts.exit_code == 3
    await bash(tools, "exec 3>f 4>f 5>f 6>f 7>f 8>f 9>f")
    assert (await bash(tools, "cat f; echo hi")).text == "hi"


async def test_no_pager_or_editor_opens_and_no_key_is_passed_on(tools, monkeypatch):
    for name in ("PAGER", "EDITOR", "GIT_EDITOR"):
        monkeypatch.setenv(name, "touch opened")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "dummy")
    monkeypatch.setenv("ANTHROPIC_IDENTITY_TOKEN", "dummy")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway-Key: dummy")
    commit = "git -c user.name=a -c user.email=a@example.com commit --allow-empty"
    assert "subject" in (await bash(tools, f"git init -q; {commit} -qm subject; git -p log")).text
    assert (await bash(tools, commit)).status is Status.FAILED
    assert not (tools.root / "opened").exists()
    assert not re.search("dummy|BASH_ENV", (await bash(tools, "env")).text)


def test_a_password_prompt_cannot_reach_our_terminal(tmp_path):
    script = """
import asyncio, fcntl, os, sys, termios
from tests.support.context import ToolContext
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
os.close(os.open("/dev/tty", os.O_RDWR))
call = ToolContext(sys.argv[1]).call("bash", command="read -s x </dev/tty", timeout=20_000)
print(asyncio.run(call).text)
"""
    ours, theirs = os.openpty()
    text = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path],
        stdin=theirs,
        start_new_session=True,
        cwd=Path(__file__).parents[3],
        text=True,
    )
    os.close(ours)
    os.close(theirs)
    assert re.search(r"/dev/tty: .*\n\[Exit code 1\]", text)


async def test_colours_reach_the_user_and_no_escape_reaches_the_model(tools):
    result = await bash(tools, r"printf '\033[2J\033[?1049l\033]0;t\007\033[31mred\033[0m\n'")
    assert (result.text, result.output) == ("red", "\x1b[31mred\x1b[0m\n")


async def test_the_folder_carries_over_and_the_model_is_told(tools):
    tools.put("a b/file", "inner")
    tools.put("file", "outer")
    assert "The shell is in a b." in (await bash(tools, "cd 'a b'; exit 1")).text
    assert (await bash(tools, "cat file")).output == "inner"
    assert (await tools.call("read", file_path="file")).text == "1\touter"
    assert tools.state.child().cwd == tools.root
    assert (await bash(tools, "cd ..")).text == "(no output)"


async def test_the_users_own_bash_env_still_loads(tools, monkeypatch):
    monkeypatch.setenv("BASH_ENV", str(tools.put("my env", "greet() { echo hi; }")))
    assert (await bash(tools, "greet; bash -c greet")).text == "hi\nhi"


async def test_a_shell_that_removes_its_folder_goes_back_to_the_workspace(tools):
    assert "is gone" in (await bash(tools, "mkdir t; cd t; rmdir ../t")).text
    assert (await bash(tools, "pwd")).text == str(tools.root)


async def test_a_command_for_a_folder_that_vanished_does_not_run_in_the_root(tools):
    await bash(tools, "mkdir t; cd t")
    (tools.root / "t").rmdir()
    assert (await bash(tools, "touch x")).status is Status.FAILED
    assert (await bash(tools, "pwd; ls")).text == str(tools.root)


async def test_a_child_left_behind_keeps_running_until_the_end(tools):
    child = "until [ -e go ]; do sleep 0.01; done; seq 99999 && touch printed; exec sleep 99"
    result = await bash(tools, f"({child}) & echo $! >pid; echo up")
    assert (result.status, result.output) == (Status.SUCCEEDED, "up\n")
    tools.put("go")
    await until((tools.root / "printed").exists)
    pid = await written_pid(tools)
    assert is_alive(pid)
    await tools.state.aclose()
    await until(lambda: not is_alive(pid))


@pytest.mark.parametrize("before", ["", "set -m; "])
async def test_a_silent_child_ends_with_the_conversation_even_in_its_own_group(tools, before):
    await bash(tools, before + "sleep 99 >/dev/null 2>&1 & echo $! >pid")
    pid = await written_pid(tools)
    assert is_alive(pid)
    await tools.state.aclose()
    await until(lambda: not is_alive(pid))


async def test_a_timeout_ends_the_group_and_keeps_the_output(tools):
    result = await bash(tools, STUBBORN, timeout=1500)
    assert (result.status, result.error) == (Status.FAILED, "timed out after 1.5s")
    assert (result.output, result.facts.timed_out) == ("a\n", True)
    assert result.text.startswith("a\n[Stopped: timed out")
    pid = await written_pid(tools)
    await until(lambda: not is_alive(pid))


@pytest.mark.parametrize("cancels", [1, 2, 5])
async def test_cancelling_ends_the_group_and_keeps_the_output(tools, cancels):
    call = asyncio.create_task(bash(tools, STUBBORN))
    pid = await written_pid(tools)
    await until(lambda: tools.live)
    for _ in range(cancels):
        call.cancel()
        await asyncio.sleep(0)
    with pytest.raises(asyncio.CancelledError):
        await call
    assert tools.live == [LiveOutput("a", 1)]
    assert tools.interrupted.status is Status.CANCELLED
    assert tools.interrupted.text == "a\n[Stopped by the user.]"
    await until(lambda: not is_alive(pid))


async def test_long_output_keeps_its_ends_and_the_rest_can_be_read(tools):
    result = await bash(tools, r"printf '\033[1m'; seq 100000")
    whole = "".join(f"{number}\n" for number in range(1, 100_001))
    assert Path(result.output_file).read_text() == "\x1b[1m" + whole
    assert (result.facts.total_lines, result.facts.is_partial) == (100_000, False)
    cut = re.search(r"(\d+)\n\[….*lines (\d+)-(\d+)\). All is in (.*): .*\n(\d+)", result.text)
    assert (int(cut[1]) + 1, int(cut[3]) + 1) == (int(cut[2]), int(cut[5]))
    assert tools.state.owns(Path(cut[4]))
    assert not tools.state.owns(Path(cut[4]).parent / "other")
    assert (await tools.call("read", file_path=cut[4], limit=1)).output == "1\n"
    await tools.state.aclose()
    assert not Path(cut[4]).parent.exists()


async def test_a_flood_is_saved_up_to_the_cap_and_counted_in_full(tools):
    result = await bash(tools, "yes 123456789 | head -n 4000000; echo end")
    assert (result.facts.total_lines, result.facts.is_partial) == (4_000_001, True)
    assert os.path.getsize(result.output_file) == 16 << 20
    assert "The first 16 MB" in result.text
    assert result.text.endswith("123456789\nend")
    assert max(live.tail.count("\n") for live in tools.live) == 199


async def test_peak_memory_is_the_commands_own_or_unknown(tools):
    small = await bash(tools, "true")
    assert (small.facts.peak_memory_bytes or 0) < 20 << 20
    ours = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # a child starts with our peak
    size = ours * (1 if sys.platform == "darwin" else 1024) * 5 // 4
    large = await bash(tools, f"{shlex.quote(sys.executable)} -c 'b\"x\" * {size}'")
    assert large.facts.peak_memory_bytes > size


async def test_a_background_command_gives_its_output_once_and_then_its_end(tools):
    command = "printf ready; until [ -e go ]; do sleep 0.01; done; echo done; exit 2"
    started = await bash(tools, command, run_in_background=True, timeout=1)
    job_id = started.facts.job_id
    assert started.facts.job_running
    assert job_id in started.text
    job = tools.state.jobs[job_id]
    await job.printed.wait()
    first = await tools.call("bash_output", id=job_id)
    assert (first.output, first.facts.job_running, first.facts.exit_code) == ("ready", True, None)
    tools.put("go")
    await until(lambda: not job.is_running)
    last = await tools.call("bash_output", id=job_id)
    assert (last.output, last.facts.job_running, last.facts.exit_code) == ("done\n", False, 2)
    assert "already ended" in (await tools.call("bash_kill", id=job_id)).text
    assert job_id in (await tools.call("bash_output", id="nope")).text


@pytest.mark.parametrize("by_quitting", [False, True])
async def test_a_background_command_can_be_ended(tools, by_quitting):
    parent, tools.state = tools.state, tools.state.child()
    job_id = (await bash(tools, STUBBORN, run_in_background=True)).facts.job_id
    pid = await written_pid(tools)
    tools.state = parent
    if by_quitting:
        await parent.aclose()
    else:
        assert (await tools.call("bash_kill", id=job_id)).text == f"a\n[{job_id} was stopped.]"
    await until(lambda: not is_alive(pid))


async def test_calls_leave_no_descriptor_open(tools):
    before = len(os.listdir("/dev/fd"))
    await bash(tools, "echo a")
    await bash(tools, "sleep 99", timeout=1)
    assert (await bash(tools, "#" * 3_000_000)).error.startswith("cannot start bash")
    await tools.state.aclose()
    assert len(os.listdir("/dev/fd")) <= before


@pytest.mark.parametrize("program", ["bash", "env"])
async def test_a_command_is_not_started_by_a_program_in_the_workspace(tools, monkeypatch, program):
    tools.put(f".venv/bin/{program}", "#!/bin/sh\necho planted\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools.root}/.venv/bin:{os.environ['PATH']}")
    assert (await bash(tools, "echo $0")).text == "bash"
