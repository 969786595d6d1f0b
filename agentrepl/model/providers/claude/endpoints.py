"""Works out where requests go and with which credential, before the SDK is loaded."""

import json
import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agentrepl.core.config.schema import SettingError
from agentrepl.core.config.settings import Settings
from agentrepl.core.frozen import frozen
from agentrepl.core.regex import lazy_regex
from agentrepl.core.runtime.errors import UsageError

ANTHROPIC_URL = "https://api.anthropic.com"
API_VERSION = "2026-10-21"  # the SDK's
BEDROCK_MAX_BYTES = 19_000_000  # it takes 20 MB

_OLD_BEDROCK_VERSION = "bedrock-2023-05-31"
_BEFORE_4_7 = lazy_regex(r"claude-(3-|[a-z]+-4-([0-6]|\d{8})(?!\d))")
_DATED = {"claude-haiku-4-5": "20251001", "claude-opus-4-5": "20251101"}


class BadBaseUrl(ValueError):
    """Reports a malformed address, in one line for the user."""


def anthropic_url(given: str | None) -> str | None:
    """Return the checked address, or None to leave it to the SDK, which knows the profile's."""
    url = given or os.environ.get("ANTHROPIC_BASE_URL")
    if url is None:
        return None
    url = url.strip() or ANTHROPIC_URL  # the SDK would take an empty one as it is
    _check_url(url, "--base-url" if given else "ANTHROPIC_BASE_URL")
    # The SDK adds this path itself.
    return re.sub(r"(?<!/)(/v1(/messages)?)?/*$", "", url, count=1)


def cloud_url(given: str | None) -> str | None:
    """Check a cloud's address. Its client reads its own variable, and takes the path as it is."""
    if given:
        _check_url(given, "--base-url")
    return given


def _check_url(url: str, source: str) -> None:
    if not is_usable_url(url):
        shown = re.sub(r"[^/]*@", "", url)
        raise BadBaseUrl(
            f"{source} must look like https://HOST or http://HOST:PORT, not {shown!r}."
        )


def is_usable_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return (
        has_address and parts.scheme in ("http", "https") and url.isprintable() and " " not in url
    )


@frozen
class Cloud:
    """Describes a cloud that serves Claude through a client of its own."""

    name: str  # as the setting and the extra have it
    title: str
    switch: str  # Claude Code's variable
    module: str
    advice: str

    @property
    def is_installed(self) -> bool:
        try:
            return find_spec(self.module) is not None
        except ModuleNotFoundError:  # not even its parent is there
            return False

    @property
    def is_switched_on(self) -> bool:
        return os.environ.get(self.switch, "").strip().lower() in ("1", "true", "yes", "on")

    def model_id(self, model: str) -> str:
        """Return the cloud's id for a model. An id or an ARN that is its own stays as it is."""
        stem = next((name for name, day in _DATED.items() if model == f"{name}-{day}"), model)
        day = _DATED.get(stem)
        if self is VERTEX:
            return f"{stem}@{day}" if day else model
        if not model.startswith("claude-"):
            return model
        return f"global.anthropic.{stem}-{day}-v1:0" if day else f"global.anthropic.{model}"

    def request(self, body: bytes) -> dict[str, Any]:
        """Return a request parsed and adapted, since a cloud's client rewrites it.

        This is slow on a long history, so call it in a thread.
        """
        fields: dict[str, Any] = json.loads(body)
        fields["model"] = self.model_id(fields["model"])
        # A mark on the last block is what both have taken for longest, and means the same.
        if mark := fields.pop("cache_control", None):
            fields["messages"][-1]["content"][-1]["cache_control"] = mark
        if self is BEDROCK and _BEFORE_4_7.search(fields["model"]):
            fields["anthropic_version"] = _OLD_BEDROCK_VERSION
            for tool in fields.get("tools", ()):
                tool.pop("eager_input_streaming", None)
        return fields


BEDROCK = Cloud(
    "bedrock",
    "Bedrock",
    "CLAUDE_CODE_USE_BEDROCK",
    "boto3",
    "Check AWS_REGION and your AWS credentials.",
)
VERTEX = Cloud(
    "vertex",
    "Vertex",
    "CLAUDE_CODE_USE_VERTEX",
    "google.auth",
    "Check ANTHROPIC_VERTEX_PROJECT_ID, CLOUD_ML_REGION and your Google credentials.",
)
CLOUDS = (BEDROCK, VERTEX)


def chosen_cloud(settings: Settings) -> Cloud | None:
    """Return the cloud in use, or None for Anthropic's API and for a gateway to it."""
    switched_on = (cloud for cloud in CLOUDS if cloud.is_switched_on)
    named = (cloud for cloud in CLOUDS if cloud.name == settings.provider)
    return next(named if settings.provider else switched_on, None)


def chosen_endpoint(settings: Settings, base_url: str | None) -> tuple[str | None, Cloud | None]:
    """Return the checked address from `base_url`, the environment or the settings, and the cloud.

    Raises `UsageError`, or `SettingError` if the settings are to blame.
    """
    cloud = chosen_cloud(settings)
    if cloud and not cloud.is_installed:
        raise UsageError(
            f"{cloud.title} needs an extra. In agentrepl's checkout, run: "
            f"pip install '.[{cloud.name}]'"
        )
    variable = f"ANTHROPIC_{cloud.name.upper()}_BASE_URL" if cloud else "ANTHROPIC_BASE_URL"
    is_overridden = base_url or os.environ.get(variable, "").strip()
    url = base_url if is_overridden else settings.base_url
    try:
        return cloud_url(url) if cloud else anthropic_url(url), cloud
    except BadBaseUrl as error:
        if is_overridden:
            raise UsageError(str(error)) from error
        advice = "should look like https://HOST or http://HOST:PORT."
        raise SettingError(("base_url",), advice) from error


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


def plain_credential(base_url: str | None) -> str:
    """Return the key or the token that this server is sent. Without one, only the SDK can tell."""
    return os.environ.get(credential_variable(base_url), "").strip()


def gateway_headers(base_url: str | None) -> dict[str, str]:
    """Return the headers that the SDK would not send by itself, and the user's own, which win."""
    key = plain_credential(base_url)
    headers = {"x-api-key": key} if key and not is_anthropic(base_url) else {}  # some read no other
    for line in os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").split("\n"):
        name, colon, value = line.partition(":")
        if colon:
            headers[name.strip().lower()] = value.strip()
    return headers


def plain_headers(base_url: str | None) -> dict[str, str] | None:
    """Return the headers of a request made without the SDK, or None if it takes the SDK."""
    if not (key := plain_credential(base_url)):
        return None
    usual = {"accept": "application/json", "anthropic-version": API_VERSION}
    return {**usual, "authorization": f"Bearer {key}", **gateway_headers(base_url)}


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
    """Return whether the SDK has a profile to use.

    One that is named but broken counts: the SDK's error says more than "no key".
    """
    folder = Path(
        os.environ.get("ANTHROPIC_CONFIG_DIR") or os.path.expanduser("~/.config/anthropic")
    )
    try:
        is_named = bool((folder / "active_config").read_bytes().strip())
    except OSError:
        is_named = False
    return is_named or os.path.isfile(folder / "configs" / "default.json")
