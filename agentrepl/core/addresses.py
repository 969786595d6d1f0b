"""Parses URLs, and tells whether an IP address is public. Nothing here touches the network."""

import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Self
from urllib.parse import quote, urljoin, urlsplit

from agentrepl.core.calls import ToolError
from agentrepl.core.frozen import frozen

Address = IPv4Address | IPv6Address

_ENDS_IN_IPV4 = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))
_GLOBAL_IPV6 = ip_network("2000::/3")
# Python's own lists differ between versions. The last is a cloud's service for its machines.
_SPECIAL = tuple(
    map(ip_network, ("2001::/23", "3fff::/20", "192.0.0.0/24", "192.88.99.0/24", "168.63.129.16"))
)

_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9_][a-z0-9_.-]*|[0-9a-f]*:[0-9a-f:.]+")
_MAX_CHARS = 8000


@frozen
class Url:
    """Holds a URL in one spelling, so that the policy and the connection read it alike."""

    scheme: str
    host: str  # in ASCII
    port: int
    target: str  # the path and the query

    @classmethod
    def parse(cls, text: str, base: str = "") -> Self:
        """Parse an http or https URL, which may be relative to `base`. Raises `ToolError`."""
        try:
            parts = urlsplit(urljoin(base, text.strip()))
            host, port = (parts.hostname or "").encode("idna").decode().lower(), parts.port
        except ValueError as error:
            raise _invalid(text) from error
        if parts.scheme not in _PORTS:
            raise ToolError("The URL must start with http:// or https://.", "not http or https")
        if "@" in parts.netloc:
            raise ToolError(
                "A URL with a user name or password is not fetched. Leave them out.",
                "the URL holds credentials",
            )
        if not _HOST.fullmatch(host) or port == 0 or len(text) > _MAX_CHARS:
            raise _invalid(text)
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        target = quote(target, safe="%/?:@!$&'()*+,;=[]", errors="replace")
        return cls(parts.scheme, host, port or _PORTS[parts.scheme], target)

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.target}"


def _invalid(text: str) -> ToolError:
    return ToolError(f"{text[:200]!a} is not a valid URL. Check its spelling.", "not a valid URL")


def literal_addresses(host: str) -> tuple[Address, ...]:
    """Return the addresses that a host stands for without a lookup, such as `0x7f.1`.

    `localhost` and the names under it count too.
    """
    host = host.lower().rstrip(".")
    if host.rpartition(".")[2] == "localhost":
        return IPv4Address("127.0.0.1"), IPv6Address("::1")
    with suppress(ValueError):
        return (ip_address(host),)
    with suppress(OSError, ValueError):
        return (IPv4Address(socket.inet_aton(host)),)
    return ()


def address_kind(address: Address) -> str:
    """Return "loopback", "link-local" or "private", or an empty string for a public address."""
    if isinstance(address, IPv6Address):
        if any(address in network for network in _ENDS_IN_IPV4):
            return address_kind(IPv4Address(address.packed[-4:]))
        if address.sixtofour:
            return address_kind(address.sixtofour)
    if address.is_loopback:
        return "loopback"
    if address.is_link_local:
        return "link-local"
    is_special = (
        address.is_multicast
        or any(address in network for network in _SPECIAL)
        or (address.version == 6 and address not in _GLOBAL_IPV6)
    )
    return "" if address.is_global and not is_special else "private"


def describe_private(addresses: tuple[Address, ...]) -> str:
    """Describe the first address that is not public to the user. Return "" if all are public."""
    phrases = (f"the {kind} address {each}" for each in addresses if (kind := address_kind(each)))
    return next(phrases, "")
