"""Reads the settings files and each `.mcp.json`, and lays them over one another."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from attrs import evolve

from agentrepl.core.config.claude_settings import ClaudeSettings, active_hooks, read_claude_settings
from agentrepl.core.config.discovery import (
    CLAUDE_FILES,
    PROJECT_FILE,
    SettingsFolders,
    find_folders,
    shown_path,
)
from agentrepl.core.config.schema import SettingError, structure
from agentrepl.core.config.settings import RULE_KINDS, HookSettings, Settings
from agentrepl.core.config.toml_document import Document, check_rule_count, read_document
from agentrepl.core.config.trust import Trust, TrustStore, as_list, restrictive_rules
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.folders import config_folder, state_folder
from agentrepl.core.runtime.errors import UsageError

MCP_FILE_NAME = ".mcp.json"
_MAX_BYTES = 1024 * 1024


@frozen
class ServerFile:
    """Holds the text of a project's `.mcp.json`, which declares MCP servers."""

    path: Path
    text: str
    is_trusted: bool
    is_refused: bool = False  # the user has chosen not to be asked about this text again

    def record(self, trust: Trust) -> None:
        """Store the user's answer about this file. Raises `UsageError`."""
        _server_trust_store().put(self.path.parent, trust)


@frozen(kw_only=True)
class Configuration:
    """Holds the settings and the files that they came from, each list from the outermost in."""

    settings: Settings
    user: Document | None
    folders: SettingsFolders = SettingsFolders()
    projects: tuple[Document, ...] = ()  # with the values that apply
    untrusted: tuple[Document, ...] = ()  # whole files, of which some waits for trust
    server_files: tuple[ServerFile, ...] = ()
    claude_settings: tuple[ClaudeSettings, ...] = ()
    trust_notices: tuple[str, ...] = ()
    guard_notices: tuple[str, ...] = ()  # what forbids something and does not hold

    @property
    def notices(self) -> tuple[str, ...]:
        return self.trust_notices + self.guard_notices

    @property
    def documents(self) -> tuple[Document, ...]:
        """List the files that apply. A later one wins."""
        return (self.user, *self.projects) if self.user else self.projects

    @property
    def hooks(self) -> dict[str, HookSettings]:
        """Map each hook's name to it, in the order that they run: ours, then Claude Code's."""
        return {**self.settings.hooks, **{name: hook for name, hook, _ in self._claude_hooks()}}

    @property
    def hook_folders(self) -> dict[str, Path]:
        """Map each hook that a project defines to the folder in which its command was written."""
        return {
            name: project_of(document)
            for document in self.projects
            for name in document.values.get("hooks", {})
        } | {name: folder for name, _, folder in self._claude_hooks() if folder}

    @property
    def variables(self) -> dict[str, str]:
        """Return what trusted files add to the environment of commands and hooks."""
        trusted = (file.grants.variables for file in self.claude_settings if file.is_trusted)
        return {name: value for table in trusted for name, value in table.items()}

    @property
    def added_folders(self) -> list[Path]:
        trusted = (file.grants.folders for file in self.claude_settings if file.is_trusted)
        return [folder for folders in trusted for folder in folders]

    def _claude_hooks(self) -> Iterator[tuple[str, HookSettings, Path | None]]:
        taken, counts = set(self.settings.hooks), Counter[str]()
        for hook, folder in active_hooks(self.claude_settings):
            name = hook.name
            while name in taken:
                counts[hook.name] += 1
                name = f"{hook.name} ({counts[hook.name] + 1})"
            taken.add(name)
            yield name, hook, folder

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Add the file and the line to an error that shows only when a setting is used."""
        try:
            yield
        except SettingError as error:
            for document in reversed(self.documents):
                if document.has(error.key):
                    raise document.place(error) from None
            raise


def load(folder: Path | None, accepted: Mapping[Path, Trust] | None = None) -> Configuration:
    """Lay the settings of `folder` and those above it over the user's.

    `accepted` stands in for the stored trust of the files that it names. An error in one of our
    own files raises `UsageError`.
    """
    user = read_settings(user_file())
    if folder is None:
        return Configuration(settings=_combined([user] if user else []), user=user)
    workspace, accepted = Path(os.path.realpath(folder)), accepted or {}
    folders = find_folders(workspace)
    claude_settings, guard_notices = read_claude_settings(folders, workspace, accepted)
    projects, untrusted, server_files, trust_notices = [], [], [], []
    for each in folders.outer:
        if whole := read_settings(each / PROJECT_FILE):
            projects.append(evolve(whole, values={"permissions": restrictive_rules(whole.values)}))
            guard_notices += _outer_guards(whole, workspace)
    for each in folders.project:
        if whole := read_settings(each / PROJECT_FILE):
            trust = accepted.get(whole.path) or trust_store().get(each)
            projects.append(trust.applied(whole))
            if not trust.covers(whole):
                untrusted.append(whole)
                trust_notices.append(
                    f"Ignored in {shown_path(whole.path, workspace)}: "
                    f"{', '.join(trust.ignored_keys(whole))}. To trust the file: agentrepl trust"
                )
        server_file, about_it = read_server_file(each, workspace, accepted)
        server_files += [server_file] if server_file else []
        trust_notices += about_it
    trust_notices += (
        f"Ignored in {shown_path(file.path, workspace)}: {', '.join(file.grants.keys)}. "
        "To trust the file: agentrepl trust"
        for file in claude_settings
        if file.needs_trust and not file.is_refused
    )
    return Configuration(
        settings=_combined([user, *projects] if user else projects),
        user=user,
        folders=folders,
        projects=tuple(projects),
        untrusted=tuple(untrusted),
        server_files=tuple(server_files),
        claude_settings=tuple(claude_settings),
        trust_notices=tuple(trust_notices),
        guard_notices=(*guard_notices, *_shared_files(folders.shared)),
    )


def user_file() -> Path:
    return config_folder() / "config.toml"


def trust_store() -> TrustStore:
    return TrustStore(state_folder() / "trust")


def read_settings(path: Path) -> Document | None:
    """Read and check one settings file, if it exists. Raises `UsageError` for a mistake."""
    if document := read_document(path):
        with document.checked():
            structure(Settings, document.values)
        check_rule_count(path, sum(len(rules_in(document, kind)) for kind in RULE_KINDS))
    return document


def rules_in(document: Document | None, kind: str) -> list[str]:
    """Return a file's permission rules of one kind, as they are written."""
    return as_list(document.values.get("permissions", {}).get(kind, [])) if document else []


def project_of(document: Document) -> Path:
    """Return the folder that a project's settings file belongs to."""
    return document.path.parent.parent


def read_server_file(
    folder: Path, workspace: Path, accepted: Mapping[Path, Trust]
) -> tuple[ServerFile | None, tuple[str, ...]]:
    """Read a folder's `.mcp.json`, and return it with the notices about it.

    Other programs own this file too, so a fault in it never stops a start.
    """
    path = folder / MCP_FILE_NAME
    try:
        text = _read_server_text(path)
    except UsageError as error:
        return None, (f"Ignored: {shown_path(path, workspace)}, which {error}.",)
    if not text.strip():
        return None, ()
    trust, digest = accepted.get(path) or _server_trust_store().get(folder), Trust.of(text).digest
    if digest in (trust.digest, trust.refused):
        return ServerFile(path, text, trust.digest == digest, trust.digest != digest), ()
    ignored = f"Ignored: the servers in {shown_path(path, workspace)}."
    return ServerFile(path, text, False), (f"{ignored} To trust the file: agentrepl trust",)


def _read_server_text(path: Path) -> str:
    try:
        if not path.is_file():
            return ""
        if path.stat().st_size > _MAX_BYTES:
            raise UsageError("is over 1 MB")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError("is not UTF-8") from None


def _server_trust_store() -> TrustStore:
    return TrustStore(state_folder() / "mcp-trust")


def _combined(documents: list[Document]) -> Settings:
    values = reduce(_merged, (document.values for document in documents), dict[str, Any]())
    settings = structure(Settings, values)
    lists: dict[str, Any] = {
        kind: tuple(rule for document in documents for rule in rules_in(document, kind))
        for kind in RULE_KINDS
    }
    return evolve(settings, permissions=evolve(settings.permissions, **lists))


def _outer_guards(document: Document, workspace: Path) -> Iterator[str]:
    """Name what a file above the project forbids other than by a rule."""
    settings = structure(Settings, document.values)
    keys = [f"hooks.{name}" for name, hook in settings.hooks.items() if hook.when == "before"]
    keys += [f"mcp.{name}.enabled" for name, server in settings.mcp.items() if not server.enabled]
    keys += ["mode"] * (settings.mode == "plan")
    keys += ["api.web_search"] * (settings.api.web_search is False)
    if keys:
        yield (
            f"Ignored in {shown_path(document.path, workspace)}: {', '.join(keys)}. It is outside "
            f"this project, so only its deny and ask rules apply. Copy these into {PROJECT_FILE}."
        )


def _shared_files(folder: Path | None) -> Iterator[str]:
    for path in (folder / name for name in (PROJECT_FILE, *CLAUDE_FILES)) if folder else ():
        if os.path.lexists(path):
            yield f"{path} is not read, as anyone can write in {folder}. Move it into the project."


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        merged[key] = _merged(under.get(key, {}), value) if isinstance(value, dict) else value
    return merged
