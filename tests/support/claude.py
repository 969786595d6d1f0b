"""The real provider, for tests that run the SDK against the mock."""

from agentrepl.model.provider import RemoteModel
from agentrepl.model.providers.claude.provider import ClaudeProvider


def claude_model(name, base_url=None):
    return RemoteModel(ClaudeProvider(base_url=base_url), name)
