"""Names that the API accepts: `mcp__server__tool`."""

import hashlib
import re
from collections.abc import Callable, Iterable

from agentrepl.config.tool_names import MCP_PREFIX

PREFIX = MCP_PREFIX
_LONGEST, _LONGEST_SERVER = 128, 40


def prefixes(servers: Iterable[str]) -> dict[str, str]:
    """None starts with another, so that the rule `mcp__a__*` covers one server alone."""

    def plain(name: str) -> str:
        return re.sub("_+", "_", _valid(name)).strip("_") or "server"

    parts = _unique(servers, plain, _LONGEST_SERVER)
    return {name: f"{PREFIX}{part}__" for name, part in parts.items()}


def tool_names(prefix: str, tools: Iterable[str]) -> dict[str, str]:
    parts = _unique(tools, lambda name: _valid(name) or "tool", _LONGEST - len(prefix))
    return {name: prefix + part for name, part in parts.items()}


def _valid(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)


def _unique(names: Iterable[str], plain: Callable[[str], str], longest: int) -> dict[str, str]:
    """A name that is fine keeps itself, and the order of listing does not matter."""
    given: dict[str, str] = {}
    taken: set[str] = set()
    for name in sorted(set(names), key=lambda name: (plain(name) != name, name)):
        chosen = plain(name)
        digest = name.encode(errors="replace")
        while chosen in taken or len(chosen) > longest:
            digest = hashlib.sha256(digest).digest()
            chosen = f"{plain(name)[: longest - 7]}-{digest[:3].hex()}"
        given[name] = chosen
        taken.add(chosen)
    return given
