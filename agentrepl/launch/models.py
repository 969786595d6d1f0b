"""The model that flags, environment and settings name between them."""

import os

from agentrepl.config.mistakes import Mistake
from agentrepl.config.settings import Settings
from agentrepl.faults import UsageError
from agentrepl.model.catalog import DEFAULT_MODEL
from agentrepl.model.claude import BadBaseUrl, ClaudeModel


def claude_model(settings: Settings, name: str | None, base_url: str | None = None) -> ClaudeModel:
    name = name or settings.model or DEFAULT_MODEL
    is_overridden = base_url or os.environ.get("ANTHROPIC_BASE_URL", "").strip()
    try:
        return ClaudeModel(name, base_url=base_url if is_overridden else settings.base_url)
    except BadBaseUrl as error:
        if is_overridden:
            raise UsageError(str(error)) from error
        raise Mistake(
            ("base_url",), "should look like https://HOST or http://HOST:PORT."
        ) from error
