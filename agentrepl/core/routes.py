"""Finds the way to a host: its addresses, or the user's own proxy. Both functions block."""

import socket
from contextlib import suppress
from ipaddress import ip_address

from agentrepl.core.addresses import Address, Url


def look_up(host: str) -> tuple[Address, ...]:
    """Resolve a name, or return nothing if it is not found."""
    with suppress(OSError, UnicodeError):
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        return tuple(dict.fromkeys(ip_address(entry[4][0]) for entry in found))
    return ()


def proxy_for(url: Url) -> str | None:
    """Return the proxy that the environment names for a URL, if any."""
    from urllib.request import getproxies, proxy_bypass  # slow to import

    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.authority):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
