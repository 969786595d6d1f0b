"""A mock of each of the three APIs, set up as providers. Import the fixture in a test module."""

import json

import pytest
from attrs import evolve, frozen

from agentrepl.core.config.settings import ProviderSettings, Settings
from agentrepl.model import retries
from agentrepl.model.names import DEFAULT_MODEL
from agentrepl.model.providers.registry import make_model
from tests.support.mock_api import KEY, MockApi
from tests.support.mock_openai import MockChat, MockResponses

CLAUDE, RESPONSES, CHAT = DEFAULT_MODEL, "openai:gpt-6.2", "work:gpt-6.2"
GATEWAY = f"gateway:{DEFAULT_MODEL}"  # the Messages API, as a provider of the settings


@frozen
class Providers:
    claude: MockApi
    responses: MockResponses
    chat: MockChat

    @property
    def settings(self):
        work = ProviderSettings(base_url=self.chat.url, key_env="WORK_PASS_ID", thinking=True)
        gateway = ProviderSettings(api="messages", base_url=self.claude.url, key_env="GATEWAY_KEY")
        return Settings(providers={"work": work, "gateway": gateway})

    @property
    def toml(self):
        return f'[providers.work]\nbase_url = "{self.chat.url}/v1"\nkey_env = "WORK_PASS_ID"\n'

    def model(self, name, **own):
        """`own` are settings of the model's provider."""
        settings, provider = self.settings, name.split(":")[0]
        if own:
            changed = evolve(settings.providers.get(provider, ProviderSettings()), **own)
            settings = evolve(settings, providers={**settings.providers, provider: changed})
        return make_model(settings, name)

    def mock(self, name):
        return {"openai": self.responses, "work": self.chat}.get(name.split(":")[0], self.claude)


@pytest.fixture
def providers(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_DELAY_SECONDS", 0.0001)
    with MockApi() as claude, MockResponses() as responses, MockChat() as chat:
        variables = {
            **claude.environment,
            "GATEWAY_KEY": KEY,
            "OPENAI_API_KEY": responses.key,
            "OPENAI_BASE_URL": f"{responses.url}/v1",
            "WORK_PASS_ID": chat.key,
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield Providers(claude, responses, chat)


def history_of(body):
    """A request's history as text, whichever API it is for."""
    return json.dumps(body.get("messages") or body["input"])
