"""Lists the providers, and makes the model that the settings and flags ask for.

The first frame waits for `check_model`, so the adapters are imported only in `make_model`.
"""

from typing import TYPE_CHECKING

from agentrepl.core.config.settings import Settings
from agentrepl.model.names import model_id
from agentrepl.model.providers.claude.endpoints import chosen_endpoint

if TYPE_CHECKING:
    from agentrepl.model.provider import RemoteModel


def check_model(settings: Settings, name: str | None, base_url: str | None = None) -> str:
    """Return the name that `make_model`'s model will have, and raise what that would raise."""
    chosen_endpoint(settings, base_url)
    return model_id(name, settings.model)


def make_model(settings: Settings, name: str | None, base_url: str | None = None) -> "RemoteModel":
    """Return the named model, or else that of the settings, without connecting to anything.

    Raises `UsageError`, or `SettingError` if the settings are to blame.
    """
    from agentrepl.model.provider import RemoteModel
    from agentrepl.model.providers.claude.provider import ClaudeProvider

    provider = ClaudeProvider.from_settings(settings, base_url)
    return RemoteModel(provider, model_id(name, settings.model), settings.effort)
