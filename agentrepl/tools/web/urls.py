"""Gives a URL one spelling, so that the policy and the connection cannot read it differently."""

import re
from typing import Self
from urllib.parse import quote, urljoin, urlsplit

from agentrepl.core.calls import ToolError
from agentrepl.core.frozen import frozen

_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9_][a-z0-9_.-]*|[0-9a-f]*:[0-9a-f:.]+")
_MAX_CHARS = 8000


@frozen
class Url:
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
