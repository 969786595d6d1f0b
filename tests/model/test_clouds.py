"""The SDK's clients for Bedrock and Vertex, against the mock, with dummy static credentials."""

import base64
import json
import socket
import struct
import zlib
from urllib.parse import unquote

import pytest

from agentrepl.core.config.settings import Settings
from agentrepl.core.runtime.errors import UsageError
from agentrepl.model.catalog import describe
from agentrepl.model.providers.claude import endpoints
from agentrepl.model.providers.registry import make_model
from tests.support import mock_api
from tests.support.mock_api import HttpError, Reply, Use
from tests.support.screen import ENTER, on_screen

CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "CLOUDSDK_AUTH_ACCESS_TOKEN": "dummy",
    "ANTHROPIC_VERTEX_PROJECT_ID": "dummy",
    "NO_GCE_CHECK": "true",
}
PATHS = {
    "bedrock": "/model/global.anthropic.claude-opus-5-6/invoke-with-response-stream",
    "vertex": "/v1/projects/dummy/locations/global/publishers/anthropic/models/"
    "claude-opus-5-6:streamRawPredict",
}


def frame(event):
    """One message of AWS's binary event stream."""
    named = {b":event-type": b"chunk", b":message-type": b"event"}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in named.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    message = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


@pytest.fixture(params=list(PATHS))
def cloud(request, api, monkeypatch):
    """The mock in that cloud's dress. Nothing but the mock can be looked up or connected to."""
    name, connect, look_up = request.param, socket.socket.connect, socket.getaddrinfo

    def connect_to_mock(self, address):
        assert api.url == f"http://{address[0]}:{address[1]}"
        return connect(self, address)

    def look_up_loopback(host, *rest, **more):
        assert host in ("127.0.0.1", b"127.0.0.1")
        return look_up(host, *rest, **more)

    class Handler(mock_api._Handler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            signed = "AWS4-HMAC-SHA256 Credential=dummy/" if name == "bedrock" else "Bearer dummy"
            is_right = unquote(self.path) == PATHS[name] and "model" not in body
            if not (is_right and self.headers["authorization"].startswith(signed)):
                return self._send_error(HttpError(404, self.path))
            answer = api._take(json.dumps({**body, "model": "claude-opus-5-6"}).encode())
            return (self._send_error if isinstance(answer, HttpError) else self._send_stream)(
                answer
            )

        def _send_head(self, status, headers):
            if name == "bedrock" and status == 200:
                headers["content-type"] = "application/vnd.amazon.eventstream"
            super()._send_head(status, headers)

        def _send_event(self, event):
            return (
                self._send_chunk(frame(event)) if name == "bedrock" else super()._send_event(event)
            )

    api._server.RequestHandlerClass = Handler
    monkeypatch.setattr(socket.socket, "connect", connect_to_mock)
    monkeypatch.setattr(socket, "getaddrinfo", look_up_loopback)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    own = {
        f"CLAUDE_CODE_USE_{name.upper()}": "1",
        f"ANTHROPIC_{name.upper()}_BASE_URL": api.url + "/v1" * (name == "vertex"),
    }
    for variable, value in (CREDENTIALS | own).items():
        monkeypatch.setenv(variable, value)
    return name


async def test_a_turn_runs_and_a_refusal_names_the_clouds_credentials(cloud, api, tmp_path):
    denied = HttpError(403, body=b'{"message": "No access"}')
    api.add(Reply(Use("list_dir")), Reply("Empty."), denied)
    model = make_model(Settings(), None)
    async with on_screen(model=model, folder=tmp_path, size=(200, 24)) as user:
        await user.press("go", ENTER)
        await user.idle()
        assert "Empty." in user.text
        assert user.tab.activity.usage.cost_usd > 0
        await user.press("more", ENTER)
        await user.see(f"{cloud.title()} refused claude-opus-5-6 with status 403 (No access)")
        assert "ANTHROPIC_API_KEY" not in user.text
    assert not model.provider.has_web_search
    assert "cache_control" in api.requests[1]["messages"][-1]["content"][-1]


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setattr(endpoints, "find_spec", lambda _: None)
    with pytest.raises(UsageError, match=r"pip install '\.\[vertex\]'"):
        make_model(Settings(provider="vertex"), None)


@pytest.mark.parametrize(
    ("where", "name", "sent"),
    [
        (endpoints.BEDROCK, "claude-haiku-4-5", "global.anthropic.claude-haiku-4-5-20251001-v1:0"),
        (endpoints.BEDROCK, "us.anthropic.claude-opus-5-6", "us.anthropic.claude-opus-5-6"),
        (endpoints.VERTEX, "claude-haiku-4-5-20251001", "claude-haiku-4-5@20251001"),
    ],
)
def test_a_model_goes_by_the_clouds_id_and_keeps_its_prices(where, name, sent):
    assert where.model_id(name) == sent
    assert describe(sent).prices == describe(name).prices is not None
