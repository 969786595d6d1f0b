import asyncio
import shutil
import ssl
import subprocess
import sys

import httpx2
import pytest

from agentrepl.core.events import Outcome
from agentrepl.model.http_client import make_client, proxy_for
from tests.support import mock_api
from tests.support.mock_api import HttpError, MockApi, Reply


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


async def test_the_sdk_and_the_transport_send_the_same_request(start, api, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: blue\nanthropic-beta: one")
    sent = []
    for is_warm in (False, True):
        async with start(Reply("Hi.")) as rig:
            if is_warm:
                await rig.agent.warm_up()
            await rig.ask()
        headers = dict(line.split(": ", 1) for line in api.last_headers.lower().strip().split("\n"))
        assert headers.pop("user-agent").startswith("asyncanthropic" if is_warm else "agentrepl")
        sent.append({name: value for name, value in headers.items() if "stainless" not in name})
    assert sent[0] == sent[1]
    assert sent[0]["x-team"] == "blue"
    assert api.requests[0] == api.requests[1]


async def test_nothing_is_sent_along_a_redirect(start, client):
    with MockApi() as other:
        moved = HttpError(307, headers={"location": f"{other.url}/v1/messages"})
        async with start(moved) as rig:
            assert f"redirects to {other.url}" in (await rig.ask()).error
    assert other.connections == 0


@pytest.mark.parametrize(("setting", "expected"), [(None, (600, 300)), (900, (900, 900))])
async def test_the_headers_and_then_the_body_are_waited_for_long(api, setting, expected):
    async with await asyncio.to_thread(make_client, api.url, setting) as http:
        response = await http.get(api.url)
    assert (http.timeout.read, response.request.extensions["timeout"]["read"]) == expected


@pytest.mark.parametrize(
    ("url", "variables", "proxy"),
    [
        ("http://a.test", {"http_proxy": "p:1", "all_proxy": "socks4://s"}, "http://p:1"),
        ("https://a.test", {"http_proxy": "p:1", "ALL_PROXY": "socks://s:2"}, "socks5://s:2"),
        ("http://[::1]:8", {"http_proxy": "p", "NO_PROXY": "localhost,[::1]"}, None),
        ("http://[::1]:8", {"http_proxy": "p", "NO_PROXY": "::1"}, None),
        ("http://10.1.2.3", {"http_proxy": "p", "no_proxy": "a, 10.0.0.0/8"}, None),
        ("http://b.a.test", {"http_proxy": "p", "no_proxy": ".a.test"}, None),
        ("http://a.test:8", {"http_proxy": "p", "no_proxy": "a.test:8"}, None),
        ("http://ba.test", {"http_proxy": "p", "no_proxy": "a.test,[::1],ba.test:8"}, "http://p"),
        ("http://a.test", {"http_proxy": "p", "no_proxy": "*"}, None),
    ],
)
def test_the_proxy_is_chosen_for_the_one_address(monkeypatch, url, variables, proxy):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxy_for(httpx2.URL(url)) == proxy


async def test_a_proxy_that_is_not_used_does_no_harm(start, api, client, monkeypatch):
    variables = {"all_proxy": "socks4://127.0.0.1:1", "NO_PROXY": "[::1]"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with MockApi(Reply("Hi.")) as proxy:
        async with start() as rig:
            assert "ALL_PROXY names a kind of proxy" in (await rig.ask()).error
            monkeypatch.setenv("http_proxy", proxy.url)
            assert (await rig.ask()).outcome is Outcome.DONE
    assert api.connections == 0


async def test_a_socks_proxy_is_used(start, api, monkeypatch):
    wanted = []

    class Socks(mock_api._Handler):
        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            wanted.append(int.from_bytes(self.rfile.read(10)[-2:]))
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            super().handle()

    with MockApi(Reply("Hi.")) as proxy:
        proxy._server.RequestHandlerClass = Socks
        monkeypatch.setenv("all_proxy", proxy.url.replace("http", "socks5"))
        async with start() as rig:
            assert (await rig.ask()).outcome is Outcome.DONE
    assert wanted == [httpx2.URL(api.url).port]


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_the_sdk_loads_only_what_is_used_and_little_of_it_during_a_request(api):
    api.add(HttpError(529), Reply("Hi."))
    program = """
import asyncio, sys
from agentrepl.core.blocks import TextBlock
from agentrepl.model import retries
from agentrepl.model.provider import RemoteModel
from agentrepl.model.providers.claude.provider import ClaudeProvider
from agentrepl.model.request import Message, ModelRequest
from agentrepl.model.response import UniqueIds

def loaded():
    return {name for name in sys.modules if name.startswith("anthropic")}

async def main():
    model, finders = RemoteModel(ClaudeProvider(), "claude-opus-5-6"), list(sys.meta_path)
    await model.load_sdk()
    before, retries.FIRST_DELAY_SECONDS = loaded(), 0
    request = ModelRequest("", (), (Message("user", (TextBlock.of("hi"),)),))
    await retries.respond(model, request, UniqueIds(), print)
    await model.aclose()
    assert 0 < len(before) < 1500 and sys.meta_path == finders, len(before)
    assert len(loaded() - before) < 300, loaded() - before

asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    assert "AsyncAnthropic" in api.last_headers
