from ipaddress import ip_address

import pytest

from agentrepl.tools.web import fetch
from tests.support.api_fixtures import api, start  # noqa: F401
from tests.support.context import ToolContext
from tests.support.media import serving


class Context(ToolContext):
    def __init__(self, root):
        super().__init__(root)
        self.asked, self.allows = [], True

    async def authorize(self, effects):
        self.asked.append((*effects.fetches, effects.reaches))
        return self.allows


@pytest.fixture
async def tools(tmp_path):
    context = Context(tmp_path)
    yield context
    await context.state.aclose()


@pytest.fixture
def site():
    with serving() as server:
        yield server


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    """No name is really looked up: one that ends in `.test` is loopback, and others are unknown."""
    names = []

    def look_up(host):
        names.append(host)
        return (ip_address("127.0.0.1"),) * host.endswith(".test")

    monkeypatch.setattr(fetch, "look_up", look_up)
    return names


@pytest.fixture
def as_if_public(monkeypatch):
    monkeypatch.setattr(fetch, "describe_private", lambda _: "")
