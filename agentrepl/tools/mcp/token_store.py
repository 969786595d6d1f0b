"""Keeps what signing in to one MCP server gave, in a file that only its owner can read."""

import asyncio
import hashlib
import json
import math
import time
from typing import Any

from mcp.client.oauth import OAuthError, StoreKey

from agentrepl.core.fs import atomic
from agentrepl.core.fs.folders import mcp_tokens_folder
from agentrepl.core.fs.locks import locked_folder
from agentrepl.core.json_data import is_newer, nests_deeper

_VERSION = 1
_LOCK_SECONDS = 5
_MAX_BYTES = 1024 * 1024
_MAX_LEVELS = 20
_DAMAGE = FileNotFoundError, ValueError, LookupError, TypeError, AttributeError, RecursionError


class TokenStore:
    """Implements the package's `OAuthStore`. Conversations in other processes share the file.

    The package's values are JSON, and are stored as such under a name that marks a secret. That is
    how the policy finds the tokens in it, to mask them in what commands print.
    """

    def __init__(self, url: str) -> None:
        name = hashlib.sha256(url.encode(errors="replace")).hexdigest()[:32]
        self.path = mcp_tokens_folder() / f"{name}.credentials.json"

    async def get(self, key: StoreKey, /) -> str | None:
        entry = (await asyncio.to_thread(self._read)).get(str(key))
        return entry and json.dumps(entry["value"], separators=(",", ":"))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await asyncio.to_thread(self._swap, str(key), expected, value, ttl)

    def _swap(self, key: str, expected: str | None, value: str | None, ttl: int | None) -> bool:
        for folder in (self.path.parent.parent, self.path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked_folder(self.path.parent, timeout_seconds=_LOCK_SECONDS):
            entries = self._read()
            if entries.pop(key, {}).get("value") != json.loads(expected or "null"):
                return False
            if value is not None:
                expires_at = None if ttl is None else time.time() + ttl
                entries[key] = {"value": json.loads(value), "expires_at": expires_at}
            record = json.dumps({"version": _VERSION, "entries": entries}, indent=1)
            atomic.write(self.path, [f"{record}\n".encode()])
        return True

    def _read(self) -> dict[str, Any]:
        """Return the entries that have not expired. A damaged file has none."""
        try:
            with self.path.open("rb") as file:
                record = json.loads(file.read(_MAX_BYTES))
            if is_newer(record, _VERSION):
                raise OAuthError(
                    f"A newer agentrepl wrote {self.path}. Upgrade agentrepl, or delete that file"
                )
            if nests_deeper(record, _MAX_LEVELS):
                return {}
            return {
                key: entry
                for key, entry in record["entries"].items()
                if "value" in entry and (entry["expires_at"] or math.inf) > time.time()
            }
        except _DAMAGE:
            return {}
