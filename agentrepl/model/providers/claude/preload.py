"""Loads early what the HTTP stack would otherwise load after the SDK, or on the event loop."""

import ssl
from concurrent.futures import Future
from importlib import import_module

import anyio
import httpx2

from agentrepl.core.runtime.threads import in_background


def load_certificates() -> Future[ssl.SSLContext]:
    """Start to load the certificates in a thread, as httpx2 would load them.

    OpenSSL takes 40 ms over it without the GIL, so imports can go on.
    """
    import_module("httpcore2")  # or two threads would be inside its imports' cycles at once
    return in_background(httpx2.create_ssl_context)


def load_networking() -> None:
    """Make anyio import its backend now. Call this in a thread that has no event loop."""
    anyio.run(anyio.sleep, 0)
