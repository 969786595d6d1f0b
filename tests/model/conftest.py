import pytest

from agentrepl.model.providers.claude import provider
from tests.support.api_fixtures import api, start

__all__ = ["api", "start"]


@pytest.fixture(params=["transport", "sdk"])
def client(request, monkeypatch):
    """Run a test both ways. Without the headers of a plain key, a request waits for the SDK."""
    if request.param == "sdk":
        monkeypatch.setattr(provider, "plain_headers", lambda url: None)
