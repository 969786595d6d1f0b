import json
from pathlib import Path

import anthropic
import pytest

from agentrepl.model.credentials import has_credentials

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
