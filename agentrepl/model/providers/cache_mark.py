"""Asks Claude to cache a prompt, through its own API or through a gateway's."""

from agentrepl.core.config.settings import ApiSettings
from agentrepl.core.json_data import Json


def cache_mark(api: ApiSettings) -> Json:
    """Return the field that asks Claude to cache all up to its place, or none."""
    ttl = {"ttl": "1h"} if api.cache_ttl == "1h" else {}
    return {"cache_control": {"type": "ephemeral", **ttl}} if api.caching else {}
