"""Whether the SDK will find credentials, answered without the second that importing it takes."""

import os
from pathlib import Path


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
