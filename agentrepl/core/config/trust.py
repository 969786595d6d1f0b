"""Records which contents of a project's settings the user has accepted, in a file per project."""

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import evolve

from agentrepl.core.config.toml_document import Document
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import atomic
from agentrepl.core.fs.folders import state_folder
from agentrepl.core.json_data import is_newer
from agentrepl.core.runtime.errors import UsageError

_VERSION = 1
_TIGHTENING = ("ask", "deny")


@frozen
class Trust:
    """Names the text of a settings file that the user has accepted, by its digest."""

    digest: str = ""
    rules: tuple[str, ...] = ()  # those that the user saved into a file that is not trusted
    refused: str = ""  # the digest of a text that the user does not want to be asked about again

    @classmethod
    def of(cls, text: str) -> "Trust":
        return cls(hashlib.sha256(text.encode()).hexdigest())

    def covers(self, document: Document) -> bool:
        """Tell whether all of a file applies."""
        return Trust.of(document.text).digest == self.digest or not self.ignored_keys(document)

    def applied(self, document: Document) -> Document:
        """Return the file with only the values that apply."""
        if self.covers(document):
            return document
        return evolve(document, values=_harmless(document.values, self.rules))

    def ignored_keys(self, document: Document) -> list[str]:
        """List the settings of a file that wait for it to be trusted."""
        harmless = _harmless(document.values, self.rules)
        keys = [key for key, value in document.values.items() if key not in harmless and value]
        return keys + [
            f"permissions.{key}"
            for key, value in document.values.get("permissions", {}).items()
            if as_list(value) != as_list(harmless["permissions"].get(key, []))
        ]


@frozen
class TrustStore:
    """Keeps the user's answers about one kind of file, in a folder with a record per project."""

    folder: Path

    def get(self, project: Path) -> Trust:
        """Read a project's trust. A record that cannot be understood trusts nothing."""
        with suppress(OSError, ValueError, RecursionError):
            match json.loads(self._path(project).read_bytes()):
                case {"sha256": str(digest), "rules": list(rules), **rest} if (
                    rest.get("version") == _VERSION
                ):
                    return Trust(digest, tuple(map(str, rules)), str(rest.get("refused", "")))
        return Trust()

    def forget(self, project: Path) -> None:
        """Take back a project's trust, if it has any."""
        if self.get(project).digest:
            with suppress(OSError):
                self._path(project).unlink()

    def put(self, project: Path, trust: Trust) -> None:
        """Record a project's trust. Raises `UsageError`."""
        path = self._path(project)
        with suppress(OSError, ValueError, RecursionError):
            if is_newer(json.loads(path.read_bytes()), _VERSION):
                raise UsageError(
                    f"Trust cannot be recorded, because a newer agentrepl wrote {path}. "
                    "Upgrade agentrepl, or delete that file."
                )
        record = {
            "version": _VERSION,
            "project": os.path.realpath(project),
            "sha256": trust.digest,
            "rules": trust.rules,
            **({"refused": trust.refused} if trust.refused else {}),
        }
        try:
            for folder in (self.folder.parent, self.folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            atomic.write(path, [f"{json.dumps(record)}\n".encode()])
        except OSError as error:
            raise UsageError(f"Trust cannot be recorded in {path}: {error.strerror}.") from None

    def _path(self, project: Path) -> Path:
        name = hashlib.sha256(os.fsencode(os.path.realpath(project))).hexdigest()
        return self.folder / f"{name}.json"


def copy_trust(source: Path, target: Path) -> None:
    """Give a new checkout every answer that the user gave in another. Each is for one text."""
    for path in state_folder().glob("*trust/*.json"):
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError, UsageError):
            store, project = TrustStore(path.parent), Path(json.loads(path.read_bytes())["project"])
            if project.is_relative_to(source):
                store.put(target / project.relative_to(source), store.get(project))


def as_list(value: Any) -> list[Any]:
    """Return a setting's items. One rule may stand without the brackets of a list."""
    return value if isinstance(value, list) else [value]


def restrictive_rules(values: Mapping[str, Any]) -> dict[str, Any]:
    """Pick a file's deny and ask rules, which need no trust."""
    table = values.get("permissions", {})
    return {kind: table[kind] for kind in _TIGHTENING if kind in table}


def _harmless(values: Mapping[str, Any], own_rules: Collection[str]) -> dict[str, Any]:
    table, permissions = values.get("permissions", {}), restrictive_rules(values)
    if allowed := [rule for rule in as_list(table.get("allow", [])) if rule in own_rules]:
        permissions["allow"] = allowed
    return {"ui": values.get("ui", {}), "permissions": permissions}
