"""Tells which credentials there are, without the second that importing the SDK takes."""

import os
from pathlib import Path
from urllib.parse import urlsplit


def is_anthropic(base_url: str | None) -> bool:
    return not base_url or urlsplit(base_url).hostname == "api.anthropic.com"


def gateway_token(base_url: str | None) -> str | None:
    """Return the token that a server other than Anthropic's gets in place of the API key.

    Left to itself the SDK prefers the key, which would hand it to whoever runs the gateway.
    """
    token = os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()
    return token if token and not is_anthropic(base_url) else None


def credential_variable(base_url: str | None) -> str:
    """Name the variable whose value this server is sent, or the usual one if neither is set."""
    given = os.environ.get
    has_only_token = given("ANTHROPIC_AUTH_TOKEN") and not given("ANTHROPIC_API_KEY")
    is_token = has_only_token or gateway_token(base_url)
    return "ANTHROPIC_AUTH_TOKEN" if is_token else "ANTHROPIC_API_KEY"


def has_credentials() -> bool:
    given = os.environ.get
    if given("ANTHROPIC_API_KEY") or given("ANTHROPIC_AUTH_TOKEN") or given("ANTHROPIC_PROFILE"):
        return True
    has_identity = given("ANTHROPIC_IDENTITY_TOKEN") or given("ANTHROPIC_IDENTITY_TOKEN_FILE")
    if (
        has_identity
        and given("ANTHROPIC_FEDERATION_RULE_ID")
        and given("ANTHROPIC_ORGANIZATION_ID")
    ):
        return True
    return _has_active_profile()


def _has_active_profile() -> bool:
    """A profile that is named but broken counts: the SDK's error says more than "no key"."""
    folder = Path(
        os.environ.get("ANTHROPIC_CONFIG_DIR") or os.path.expanduser("~/.config/anthropic")
    )
    try:
        is_named = bool((folder / "active_config").read_bytes().strip())
    except OSError:
        is_named = False
    return is_named or os.path.isfile(folder / "configs" / "default.json")
