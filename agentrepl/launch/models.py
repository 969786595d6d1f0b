"""The model, its server and that server's tools, as flags, environment and settings name them."""

import os
from collections.abc import Collection

from agentrepl.config.mistakes import Mistake
from agentrepl.config.settings import Settings
from agentrepl.faults import UsageError
from agentrepl.model.catalog import DEFAULT_MODEL
from agentrepl.model.claude import BadBaseUrl, ClaudeModel
from agentrepl.model.clouds import CLOUDS, Cloud
from agentrepl.policy.permissions import Permissions
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.server import CODE_EXECUTION, WEB_SEARCH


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
            server=settings.server,
            effort=settings.effort,
        )
    except BadBaseUrl as error:
        if is_overridden:
            raise UsageError(str(error)) from error
        raise Mistake(
            ("base_url",), "should look like https://HOST or http://HOST:PORT."
        ) from error


def server_tools(
    settings: Settings,
    permissions: Permissions,
    model: ClaudeModel,
    named: str | None,
    kept: Collection[str] | None,
) -> list[ToolSpec]:
    """`named` is what --tools says, and `kept` what a resumed conversation was offered."""
    rules = (*permissions.rules.deny, *permissions.rules.ask)

    def is_offered(name: str, setting: bool | None, by_default: bool) -> bool:
        if any(rule.is_for(name) for rule in rules):  # no dialog could hold a call back
            return False
        if named is not None:
            return name in named.replace(",", " ").split()
        if setting is not None:
            return setting
        return by_default if kept is None else name in kept

    options = (
        (WEB_SEARCH, settings.server.web_search, model.is_at_anthropic),
        (CODE_EXECUTION, settings.server.code_execution, False),
    )
    return [spec for spec, setting, usual in options if is_offered(spec.name, setting, usual)]
