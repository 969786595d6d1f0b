import shutil
import ssl
import subprocess
import sys

import pytest

from agentrepl.core.events import Outcome
from tests.support.mock_api import MockApi, Reply


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_a_server_gets_a_request_only_once_its_certificate_is_trusted(
    start, tmp_path, monkeypatch
):
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key "
        "-out cert -subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with MockApi(Reply("Hi."), tls=tls) as api:
        async with start(base_url=api.url) as rig:
            assert "TLS: certificate verify failed" in (await rig.ask()).error
        assert not api.requests
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        async with start(base_url=api.url) as rig:
            assert (await rig.ask()).outcome is Outcome.DONE


def test_neither_starting_a_request_nor_quitting_waits_for_the_sdk(api, tmp_path):
    # This stand-in for the SDK never finishes being imported.
    (tmp_path / "anthropic.py").write_text("import threading; threading.Event().wait()")
    api.add(Reply("Hi."))
    program = """
import asyncio, pathlib, sys
import agentrepl.cli.headless, agentrepl.model.providers.claude.endpoints
from agentrepl.agent.session import LocalSession
from agentrepl.agent.services import AgentSpec, Mode, Workspace
from agentrepl.core.runtime.threads import exit_process
from agentrepl.model.provider import RemoteModel
from agentrepl.model.providers.claude.provider import ClaudeProvider

async def main():
    model = RemoteModel(ClaudeProvider(), "claude-opus-5-6")
    workspace = Workspace(pathlib.Path())
    spec = AgentSpec(model=model, workspace=workspace, tools=[], mode=Mode.ASK)
    agent = LocalSession(spec, None, print)
    async with agent:
        assert "anthropic" not in sys.modules
        warming = asyncio.create_task(agent.warm_up())
        while "anthropic" not in sys.modules:
            await asyncio.sleep(0.001)
        agent.submit("hi")
        await agent.wait()
        warming.cancel()

asyncio.run(main())
exit_process(0)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"Outcome.DONE" in done.stdout
