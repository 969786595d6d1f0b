"""Fixtures for tests that run the real SDK against the mock. Import them in a conftest."""

import pytest

from agentrepl.model import retries
from agentrepl.model.names import DEFAULT_MODEL
from tests.support.agent_rig import Rig
from tests.support.claude import claude_model
from tests.support.mock_api import MockApi


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_DELAY_SECONDS", 0.0001)
    with MockApi() as mock:
        for name, value in mock.environment.items():
            monkeypatch.setenv(name, value)
        yield mock


@pytest.fixture
def start(api, tmp_path):
    """`async with start(*answers) as rig`."""

    def make(*answers, model=DEFAULT_MODEL, base_url=None, **options):
        api.add(*answers)
        return Rig(claude_model(model, base_url=base_url or api.url), tmp_path, **options)

    return make
