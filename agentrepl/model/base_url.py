"""Where requests go, checked before the SDK is loaded."""

import os
import re
from urllib.parse import urlsplit


class BadBaseUrl(ValueError):
    """The message is one line for the user."""


def anthropic_url(given: str | None) -> str | None:
    """None leaves the choice to the SDK, which knows the profile's."""
    url = given or os.environ.get("ANTHROPIC_BASE_URL")
    if url is None:
        return None
    url = url.strip() or "https://api.anthropic.com"  # the SDK would take an empty one as it is
    _check_url(url, "--base-url" if given else "ANTHROPIC_BASE_URL")
    # The SDK adds this path itself.
    return re.sub(r"(?<!/)(/v1(/messages)?)?/*$", "", url, count=1)


def cloud_url(given: str | None) -> str | None:
    """Each cloud's client reads a variable of its own, and takes the path as it is."""
    if given:
        _check_url(given, "--base-url")
    return given


def _check_url(url: str, source: str) -> None:
    if not _is_usable(url):
        shown = re.sub(r"[^/]*@", "", url)
        raise BadBaseUrl(
            f"{source} must look like https://HOST or http://HOST:PORT, not {shown!r}."
        )


def _is_usable(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return (
        has_address and parts.scheme in ("http", "https") and url.isprintable() and " " not in url
    )
