"""Finds the providers that the user has set up, without sending anything to any of them."""

import socket
from contextlib import suppress
from urllib.parse import urlsplit

from agentrepl.core.config.settings import Settings
from agentrepl.model.providers.claude.endpoints import chosen_cloud, has_credentials
from agentrepl.model.providers.table import BUILT_IN, Endpoint

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_CONNECT_SECONDS = 0.3


def is_claude_set_up(settings: Settings) -> bool:
    return bool(chosen_cloud(settings)) or has_credentials()


def sign_of(endpoint: Endpoint) -> str:
    """Return what shows that a provider is set up, or "" if nothing does.

    It may wait for a connection to this machine, so call it in a thread if a screen is up.
    """
    row = endpoint.row
    if endpoint.is_declared:
        return "it is in your settings"
    if row.is_local and urlsplit(row.url).hostname in _LOOPBACK:
        return f"a server listens at {endpoint.host}" if _is_listening(row.url) else ""
    if row.url != BUILT_IN[endpoint.name].url:
        return f"{row.url_variable} is set"
    return f"{row.key_variable} is set" if endpoint.key else ""


def _is_listening(url: str) -> bool:
    """Open a connection and close it, with no byte sent."""
    parts = urlsplit(url)
    address = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    with suppress(OSError), socket.create_connection(address, _CONNECT_SECONDS):
        return True
    return False
