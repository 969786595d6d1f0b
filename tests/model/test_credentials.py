import json
from pathlib import Path

import anthropic
import pytest

from agentrepl.model.providers.claude.endpoints import gateway_token, has_credentials
from tests.support import mock_api
from tests.support.api_fixtures import api, start

__all__ = ["api", "start"]

FEDERATION = {"ANTHROPIC_FEDERATION_RULE_ID": "rule", "ANTHROPIC_ORGANIZATION_ID": "org"}
PROFILE = json.dumps({"authentication": {"type": "user_oauth"}})
USUAL = ".config/anthropic/"


@pytest.mark.parametrize(
    ("variables", "files", "expected"),
    [
        ({}, {}, False),
        ({"ANTHROPIC_API_KEY": ""}, {}, False),
        ({"ANTHROPIC_API_KEY": "dummy"}, {}, True),
        ({"ANTHROPIC_AUTH_TOKEN": "dummy"}, {}, True),
        (FEDERATION, {}, False),
        ({**FEDERATION, "ANTHROPIC_IDENTITY_TOKEN": "dummy"}, {}, True),
        ({}, {USUAL + "configs/default.json": PROFILE}, True),
        ({}, {USUAL + "configs/work.json": PROFILE}, False),
        ({}, {USUAL + "configs/work.json": PROFILE, USUAL + "active_config": "work\n"}, True),
        ({"ANTHROPIC_PROFILE": "work"}, {USUAL + "configs/work.json": PROFILE}, True),
        ({"ANTHROPIC_CONFIG_DIR": "{home}/other"}, {"other/configs/default.json": PROFILE}, True),
    ],
)
def test_finds_what_the_sdk_finds(monkeypatch, variables, files, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(home=Path.home()))
    for name, content in files.items():
        path = Path.home() / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    for path in Path.home().rglob("*"):
        path.chmod(0o700)
    with anthropic.Anthropic(base_url="http://127.0.0.1") as client:
        assert bool(client.api_key or client.auth_token or client.credentials) is expected
    assert has_credentials() is expected


async def test_a_gateway_gets_the_token_and_never_the_key(start, api, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "only-for-anthropic")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", mock_api.KEY)
    async with start(mock_api.Reply("Hello.")) as rig:
        await rig.ask()
    assert len(api.requests) == 1 and mock_api.KEY in api.last_headers
    assert "only-for-anthropic" not in api.last_headers


async def test_a_rejected_token_is_named_and_the_key_is_not_tried(start, api, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "expired")
    async with start() as rig:
        await rig.ask()
    assert "Set ANTHROPIC_AUTH_TOKEN" in str(rig.events) and mock_api.KEY not in api.last_headers


@pytest.mark.parametrize(
    ("url", "token"),
    [(None, None), ("https://API.anthropic.com", None), ("https://api.anthropic.com.test", "t")],
)
def test_only_anthropic_is_not_a_gateway(monkeypatch, url, token):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "t")
    assert gateway_token(url) == token
