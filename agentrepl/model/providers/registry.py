"""Makes the model that the settings and flags ask for.

The first frame waits for `check_model`, so the adapters are imported only in `make_model`.
"""

from typing import TYPE_CHECKING

from agentrepl.core.config.settings import Settings
from agentrepl.core.credentials import mask_variable
from agentrepl.model.names import model_id
from agentrepl.model.providers.claude.endpoints import chosen_endpoint
from agentrepl.model.providers.table import DEFAULT_PROVIDER, find_endpoint, join_model, split_model

if TYPE_CHECKING:
    from agentrepl.model.provider import RemoteModel


def check_model(
    settings: Settings,
    name: str | None,
    base_url: str | None = None,
    base_url_for: str = DEFAULT_PROVIDER,
) -> str:
    """Return the name that `make_model`'s model will have, and raise what that would raise."""
    for declared in settings.providers:
        find_endpoint(declared, settings)
    provider, own_id = split_model(model_id(name, settings.model), settings)
    url = base_url if provider == base_url_for else None
    if provider == DEFAULT_PROVIDER:
        chosen_endpoint(settings, url)
    else:
        find_endpoint(provider, settings, url)
    return join_model(provider, own_id, settings)


def make_model(
    settings: Settings,
    name: str | None,
    base_url: str | None = None,
    base_url_for: str = DEFAULT_PROVIDER,
) -> "RemoteModel":
    """Return the named model, or else that of the settings, without connecting to anything.

    `base_url` is the address of the provider `base_url_for`, and never of another. Raises
    `UsageError`, or `SettingError` if the settings are to blame.
    """
    from agentrepl.model.providers.routing import RoutedModel

    for declared in settings.providers.values():
        if declared.key_env:
            mask_variable(declared.key_env)
    name = check_model(settings, name, base_url, base_url_for)
    return RoutedModel(settings, name, {base_url_for: base_url} if base_url else {})
