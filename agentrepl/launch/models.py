"""The model and its server, as flags, environment and settings name them."""

import os

from agentrepl.config.mistakes import Mistake
from agentrepl.config.settings import Settings
from agentrepl.faults import UsageError
from agentrepl.model.base_url import BadBaseUrl
from agentrepl.model.catalog import DEFAULT_MODEL
from agentrepl.model.claude import ClaudeModel
from agentrepl.model.clouds import CLOUDS, Cloud


def chosen_cloud(settings: Settings) -> Cloud | None:
    """None for Anthropic's API, and for a gateway to it."""
    switched_on = (cloud for cloud in CLOUDS if cloud.is_switched_on)
    named = (cloud for cloud in CLOUDS if cloud.name == settings.provider)
    return next(named if settings.provider else switched_on, None)


def claude_model(settings: Settings, name: str | None, base_url: str | None = None) -> ClaudeModel:
    cloud = chosen_cloud(settings)
    if cloud and not cloud.is_installed:
        raise UsageError(
            f"{cloud.title} needs an extra. In agentrepl's checkout, run: "
            f"pip install '.[{cloud.name}]'"
        )
    variable = f"ANTHROPIC_{cloud.name.upper()}_BASE_URL" if cloud else "ANTHROPIC_BASE_URL"
    is_overridden = base_url or os.environ.get(variable, "").strip()
    try:
        return ClaudeModel(
            name or settings.model or DEFAULT_MODEL,
            base_url=base_url if is_overridden else settings.base_url,
            cloud=cloud,
            api=settings.api,
            effort=settings.effort,
        )
    except BadBaseUrl as error:
        if is_overridden:
            raise UsageError(str(error)) from error
        raise Mistake(
            ("base_url",), "should look like https://HOST or http://HOST:PORT."
        ) from error
