"""Finding the settings files, and laying them over one another."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from attrs import evolve

from agentrepl.config.document import Document, read_document
from agentrepl.config.mistakes import Mistake
from agentrepl.config.server_file import ServerFile, read_server_file
from agentrepl.config.settings import RULE_KINDS, Settings
from agentrepl.config.structure import structure
from agentrepl.config.trust import Trust, TrustStore, listed
from agentrepl.folders import config_folder, state_folder
from agentrepl.records import frozen

PROJECT_FILE = Path(".agentrepl", "config.toml")


@frozen
class Configuration:
    settings: Settings
    user: Document | None
    project: Document | None  # with the values that apply
    untrusted: Document | None  # the project's whole file, if some of it does not apply
    notices: tuple[str, ...]
    server_file: ServerFile | None = None

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Adds the file and line to a mistake that shows only when a setting is used."""
        try:
            yield
        except Mistake as mistake:
            for document in (self.project, self.user):
                if document and document.has(mistake.key):
                    raise document.place(mistake) from None
            raise


def user_file() -> Path:
    return config_folder() / "config.toml"


def trust_store() -> TrustStore:
    return TrustStore(state_folder() / "trust")


def read_settings(path: Path) -> Document | None:
    """Raises `UsageError` for a mistake."""
    if document := read_document(path):
        with document.checked():
            structure(Settings, document.values)
    return document


def rules_in(document: Document | None, kind: str) -> list[str]:
    return listed(document.values.get("permissions", {}).get(kind, [])) if document else []


def load(folder: Path | None, trust: Trust | None = None) -> Configuration:
    """A project's settings over the user's. Raises `UsageError` for a mistake in either."""
    user, project, untrusted = read_settings(user_file()), None, None
    notices: tuple[str, ...] = ()
    if folder and (whole := read_settings(folder / PROJECT_FILE)):
        trust = trust or trust_store().get(folder)
        project = trust.applied(whole)
        if not trust.covers(whole):
            untrusted, notices = whole, (_ignored(trust.inert(whole)),)
    documents = [document for document in (user, project) if document]
    values = reduce(_merged, (document.values for document in documents), dict[str, Any]())
    settings = structure(Settings, values)
    lists: dict[str, Any] = {k: (*rules_in(user, k), *rules_in(project, k)) for k in RULE_KINDS}
    settings = evolve(settings, permissions=evolve(settings.permissions, **lists))
    server_file, about_it = read_server_file(folder) if folder else (None, ())
    return Configuration(settings, user, project, untrusted, notices + about_it, server_file)


def _ignored(keys: list[str]) -> str:
    return f"Ignored in {PROJECT_FILE}: {', '.join(keys)}. To trust the file: agentrepl trust"


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        merged[key] = _merged(under.get(key, {}), value) if isinstance(value, dict) else value
    return merged
