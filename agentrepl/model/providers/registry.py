"""Lists the providers, and makes the model that the settings and flags ask for."""

from collections.abc import Callable

from agentrepl.core.config.settings import Settings
from agentrepl.model.catalog import DEFAULT_MODEL
from agentrepl.model.provider import Provider, RemoteModel
from agentrepl.model.providers.claude.provider import ClaudeProvider

DEFAULT_PROVIDER = "anthropic"

# By the value of the `provider` setting. Each takes the settings and --base-url.
PROVIDERS: dict[str, Callable[[Settings, str | None], Provider]] = {
    "anthropic": ClaudeProvider.from_settings,
    "bedrock": ClaudeProvider.from_settings,
    "vertex": ClaudeProvider.from_settings,
}


def make_model(settings: Settings, name: str | None, base_url: str | None = None) -> RemoteModel:
    """Return the named model, or else that of the settings, without connecting to anything.

    Raises `UsageError`, or `SettingError` if the settings are to blame.
    """
    provider = PROVIDERS[settings.provider or DEFAULT_PROVIDER](settings, base_url)
    return RemoteModel(provider, name or settings.model or DEFAULT_MODEL, settings.effort)
