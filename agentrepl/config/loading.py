"""Finding the settings files, and laying them over one another."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from attrs import evolve, fields_dict, frozen

from agentrepl.config.document import Document, read_document
from agentrepl.config.mistakes import Mistake, advice, dotted
from agentrepl.config.settings import Settings
from agentrepl.config.structure import structure
from agentrepl.folders import config_folder

_PROJECT_FILE = Path(".agentrepl", "config.toml")
_OPEN_TO_PROJECTS = ("ui",)


@frozen
class Configuration:
    settings: Settings
    notices: tuple[str, ...]
    _documents: tuple[Document, ...]  # the later wins

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Adds the file and line to a mistake that shows only when a setting is used."""
        try:
            yield
        except Mistake as mistake:
            for document in reversed(self._documents):
                if document.has(mistake.key):
                    raise document.place(mistake) from None
            raise


def load(project: Path | None) -> Configuration:
    """The project's settings over the user's. Raises `UsageError` for a mistake in either."""
    documents: list[Document] = []
    notices: list[str] = []
    if document := read_document(config_folder() / "config.toml"):
        documents.append(document)
    if project and (document := read_document(project / _PROJECT_FILE)):
        allowed = {key: value for key, value in document.values.items() if key in _OPEN_TO_PROJECTS}
        documents.append(evolve(document, values=allowed))
        if ignored := [key for key in document.values if key not in allowed]:
            notices.append(_ignored(ignored))
    for document in documents:
        with document.checked():
            structure(Settings, document.values)
    values = reduce(_merged, (document.values for document in documents), dict[str, Any]())
    return Configuration(structure(Settings, values), tuple(notices), tuple(documents))


def _ignored(keys: list[str]) -> str:
    known = fields_dict(Settings)
    names = ", ".join(dotted((key,)) for key in keys)
    notice = f"Ignored in {_PROJECT_FILE}: {names}. A project's file may set only [ui]."
    if unknown := next((key for key in keys if key not in known), None):
        notice += f" {dotted((unknown,))} is no top-level setting. {advice(unknown, known)}"
    return notice


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        merged[key] = _merged(under.get(key, {}), value) if isinstance(value, dict) else value
    return merged
