"""Finds the way to a host: its addresses, or the user's own proxy. Both functions block."""

import socket
from contextlib import suppress
from ipaddress import ip_address, ip_network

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
    exempt = proxies.get("no", "").lower().replace(",", " ").split()
    if not proxy or any(_is_exempt(url, entry) for entry in exempt) or proxy_bypass(url.authority):
        return None
    scheme, _, address = proxy.rpartition("://")
    scheme = {"": "http", "socks": "socks5"}.get(scheme, scheme.lower())
    return f"{scheme}://{address}"


def _is_exempt(url: Url, entry: str) -> bool:
    """Say whether an entry of NO_PROXY covers an address: by domain, host and port, or network."""
    with suppress(ValueError):
        return ip_address(url.host) in ip_network(entry.strip("[]"), strict=False)
    domain = "." + entry.rpartition("://")[2].lstrip("*.")
    names = (url.host, f"{url.host}:{url.port}", url.authority)
    return entry == "*" or any(f".{name}".endswith(domain) for name in names)
