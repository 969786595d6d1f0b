import subprocess

import pytest

from agentrepl.core.calls import ExitAnswer, Status

NONE, DIFFERENT, FALSE = ExitAnswer.NO_MATCHES, ExitAnswer.DIFFERENT, ExitAnswer.FALSE


@pytest.mark.parametrize(
    ("command", "has_failed", "stage", "answer"),
    [
        ("false | cat", True, "false", None),
        ("cd . && sh -c 'exit 3' 2>&1 | tail -30", True, "sh", None),
        ("cd . && A=1 timeout 9 sh -c 'exit 3' 2>&1 | cat 2>&1 | tail -3", True, "sh", None),
        ("echo a | sh -c 'exit 2' | cat", True, "sh", None),
        ("sh <<'E' | cat\nexit 4\nE", True, "sh", None),
        ("for i in $(seq 40); do false | cat; done", True, "false", None),
        ("(exit 2) | cat", True, "stage 1", None),
        ("false | grep x", True, "false", None),
        ("false || sh -c 'exit 2' | cat", True, "sh", None),
        ("false | cat; true", False, "", None),
        ("false | cat; exit 0", False, "", None),
        ("false | cat || true", False, "", None),
        ("false 2>&1 | cat || true", False, "", None),
        ("if false | grep x; then :; fi", False, "", None),
        ("! false", False, "", None),
        ("yes | head -1", False, "", None),
        ("set -o pipefail; yes | head -1", False, "", None),
        ("grep x /dev/null", False, "", NONE),
        ("echo a | grep x | head", False, "", NONE),
        ("true && grep x /dev/null && echo found", False, "", NONE),
        ("echo /dev/null | xargs grep x | head", False, "", None),
        ("false && grep x /dev/null", True, "", None),
        ("grep x /dev/null || exit 1", True, "", None),
        ("set -e; grep x /dev/null; echo never", True, "", None),
        ("grep x missing", True, "", None),
        ("grep x missing | cat", True, "grep", None),
        ("diff <(echo a) <(echo b)", False, "", DIFFERENT),
        ("echo a | cmp - /dev/null", False, "", DIFFERENT),
        ("test -e missing", False, "", FALSE),
        ("[ -e missing ]", False, "", FALSE),
        ("exec false", True, "", None),
        ('echo a b; echo "$_"; false | true; echo "${PIPESTATUS[*]} $?"', False, "", None),
    ],
)
async def test_the_last_pipeline_gives_the_status(tools, command, has_failed, stage, answer):
    result = await tools.call("bash", command=command)
    facts = result.facts
    assert (result.status is Status.FAILED, facts.failed_stage) == (has_failed, stage)
    assert facts.exit_answer is answer
    assert not stage or f"({stage}) failed with exit code {facts.failed_stage_code}" in result.text
    plain = subprocess.run(
        ["bash", "-c", command], cwd=tools.root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert (facts.exit_code, result.output) == (plain.returncode, plain.stdout.decode())


async def test_a_python_without_files_in_memory_runs_commands(tools, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    assert (await tools.call("bash", command="false | cat")).facts.failed_stage == "false"


async def test_exported_variables_last_exactly_and_others_do_not(tools):
    first = r"""export A=$'x\n"$y\\\e\'é' B='`$(x)` \'; C=1; export HOME=/nowhere; unset PAGER"""
    assert (
        "do not carry over to the next command: HOME"
        in (await tools.call("bash", command=first)).text
    )
    check = r"""[[ $A = $'x\n"$y\\\e\'é' && $HOME != /nowhere ]] && echo "$B|$C|${PAGER-unset}" """
    assert (await tools.call("bash", command=check)).text == "`$(x)` \\||unset"
    await tools.call("bash", command="unset A B")
    assert set(tools.state.environment.changes) == {"PAGER"}


async def test_a_pattern_that_cannot_match_or_be_read_says_so(tools):
    await tools.call("bash", command="echo up; sleep 99", run_in_background=True)
    assert (await tools.call("bash_output", id="job1", until="(")).error == "bad regular expression"
    assert (await tools.call("bash_output", id="job1", until=r"^u\w+$")).output == "up\n"
    assert (
        "Nothing has matched"
        in (await tools.call("bash_output", id="job1", until="x", wait=1)).text
    )
    assert (await tools.call("bash_input", id="job1", text="a")).error == "the job has no terminal"


async def test_a_terminal_gives_each_line_once_as_it_would_be_seen(tools):
    command = r"seq 120; printf 'old\r\033[Knew\n%0400d\nname? ' 7; read x; echo hi $x; sleep 99"
    await tools.call("bash", command=command, tty=True)
    first = await tools.call("bash_output", id="job1", until="name")
    assert first.output.split("\n") == [*map(str, range(1, 121)), "new", f"{7:0400}", "name? ", ""]
    second = await tools.call("bash_input", id="job1", text="Ann\n")
    assert second.output == "name? Ann\nhi Ann\n"
    await tools.call("bash_input", id="job1", text="\x03")
    await tools.state.jobs["job1"].ended()
    assert tools.state.jobs["job1"].exit_code == 130
