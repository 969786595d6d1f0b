import os
import pty
import signal
import subprocess
import sys

import pytest

from agentrepl.agent.services import AgentSpec
from agentrepl.agent.session import LocalSession
from agentrepl.cli import headless
from agentrepl.core.decision import Mode
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.runtime.errors import UsageError
from agentrepl.model.names import DEFAULT_MODEL
from agentrepl.tools.registry import BUILT_IN_TOOLS
from tests.support.api_fixtures import api
from tests.support.claude import claude_model
from tests.support.mock_api import HttpError, Reply, Thinking, Use

__all__ = ["api"]

# The scripted model spares each process the import of the SDK.
PROGRAM = """
import asyncio, pathlib, sys
from agentrepl.cli import pipes
from agentrepl.cli import headless
from agentrepl.agent.session import LocalSession
from agentrepl.agent.services import AgentSpec, Mode, Workspace
from agentrepl.model.scripted import Reply, ScriptedModel, Use
from agentrepl.tools.registry import BUILT_IN_TOOLS
from agentrepl.tools.shell import reaper

reaper.GRACE_SECONDS = 0.2

def script(messages):
    text = messages[-1].blocks[-1].text
    return Reply(calls=[Use("bash", {"command": text[1:]})]) if text[0] == "$" else Reply(text)

def make():
    model, workspace = ScriptedModel(script), Workspace(pathlib.Path())
    spec = AgentSpec(model=model, workspace=workspace, tools=BUILT_IN_TOOLS, mode=Mode.BYPASS)
    return LocalSession(spec, None)

sys.exit(asyncio.run(headless.answer(make(), pipes.read_prompt(sys.argv[1]))))
"""


@pytest.fixture
def run(api, tmp_path, capsys):
    def make():
        spec = AgentSpec(
            model=claude_model(DEFAULT_MODEL, base_url=api.url),
            workspace=Workspace(tmp_path),
            tools=BUILT_IN_TOOLS,
            mode=Mode.ASK,
        )
        return LocalSession(spec, None)

    async def answer(*answers, prompt="hi"):
        api.add(*answers)
        return await headless.answer(make(), prompt), *capsys.readouterr()

    return answer


@pytest.fixture
def launch(tmp_path):
    def start(prompt, **streams):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = [sys.executable, "-c", PROGRAM, prompt]
        return subprocess.Popen(argv, cwd=tmp_path, **{**pipes, **streams})

    return start


async def test_only_the_final_answer_goes_to_stdout(run, tmp_path):
    code, out, err = await run(
        HttpError(500, "bad \x1b[2J"),
        Reply("Let me try.", Use("bash", {"command": "touch never"})),
        Reply(Thinking("Hm."), "The first half ", stop="max_tokens"),
        Reply("and the second."),
    )
    assert (code, out) == (0, "The first half and the second.\n")
    retry, blocked, _ = err.splitlines()
    assert "attempt 2 of 8" in retry
    assert "\x1b" not in retry
    assert "Blocked bash, which needs approval: " in blocked
    assert not (tmp_path / "never").exists()


async def test_a_rejected_key_is_one_message_and_no_retry(run, api):
    code, out, err = await run(HttpError(401))
    assert (code, out, err.count("\n"), len(api.requests)) == (1, "", 1, 1)
    assert "ANTHROPIC_API_KEY" in err


async def test_an_empty_prompt_is_a_usage_error(run):
    with pytest.raises(UsageError, match="empty"):
        await run(prompt=" ")


@pytest.mark.parametrize(
    "piped", ["é\n".encode(), "é\n".encode("utf-16"), "é\n".encode("utf-8-sig")]
)
def test_piped_input_follows_the_prompt(launch, piped):
    out, _ = launch("hi", stdin=subprocess.PIPE).communicate(piped)
    assert out.decode() == "hi\n\né\n"


def test_a_silent_pipe_is_not_a_silent_hang(launch):
    with launch("hi", stdin=subprocess.PIPE) as child:
        assert b"</dev/null" in child.stderr.readline()
        assert child.communicate(b"late") == (b"hi\n\nlate\n", b"")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_running_command(launch, tmp_path, number):
    os.mkfifo(tmp_path / "alive")
    with launch("$exec 3>alive; trap '' TERM; sleep 999 | cat") as child:
        with open(tmp_path / "alive") as alive:
            child.send_signal(number)
            assert alive.read() == ""  # which needs every process that holds it to be gone
        assert child.communicate() == (b"", b"agentrepl: Interrupted.\n")
    assert child.returncode == 130


def test_a_closed_pipe_is_quiet(launch):
    reader, writer = os.pipe()
    os.close(reader)
    with launch("hi", stdout=writer) as child:
        os.close(writer)
        assert child.communicate()[1] == b""
    assert child.returncode == 0


def test_escape_sequences_reach_a_pipe_but_not_a_terminal(launch):
    assert launch("a\x1b[2J").communicate()[0] == b"a\x1b[2J\n"
    ours, theirs = pty.openpty()
    with launch("a\x1b[2J", stdout=theirs), open(ours, "rb") as terminal:
        assert terminal.readline() == b"a^[[2J\r\n"
    os.close(theirs)
