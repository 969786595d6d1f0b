"""Reads the servers that the settings and a trusted `.mcp.json` declare, and names their tools.

The model knows a tool as `mcp__server__tool`, in the characters and the length that the API takes.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from attrs import evolve

from agentrepl.core.config import loading
from agentrepl.core.config.loading import Configuration, project_of
from agentrepl.core.config.schema import structure
from agentrepl.core.config.settings import MCP_PREFIX, McpSettings
from agentrepl.core.config.toml_document import Document
from agentrepl.core.credentials import is_withheld
from agentrepl.core.frozen import frozen

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_OURS = "ANTHROPIC_"  # the key, the token, and headers that may hold either
_SWITCHES = {"disabled": True, "enabled": False}  # with the value that turns a server off
_EXCLUDING_KEYS = ("disabledTools", "excludeTools")
_KNOWN_KEYS = frozenset(
    {"type", "command", "args", "env", "url", "headers", "cwd", "description", "oauth"}
    | {*_SWITCHES, *_EXCLUDING_KEYS}
)
_KINDS = ("stdio", "http", "streamable-http", "sse")
_OAUTH_KEYS = {"clientId": str, "callbackPort": int, "scopes": str}
_SHAPES = {"str": "a string", "list": "a list of strings", "dict": "an object of strings"}

_LONGEST, _LONGEST_SERVER = 128, 40


class ServerError(Exception):
    """Reports a server's failure. The message is the cause, as a clause without a full stop."""


class SessionExpired(ServerError):
    """Reports that a request was not carried out, because the server has forgotten the session."""


@frozen
class ServerDeclaration:
    """Says how to reach one server, or in `problem` why its entry cannot be used."""

    name: str
    origin: str
    settings: McpSettings  # as written, so that it can be shown without its secrets
    problem: str = ""
    folder: Path = Path()  # of its project, from the workspace
    excluded_tools: tuple[str, ...] = ()
    ignored_keys: tuple[str, ...] = ()
    cwd: str = ""  # where its command starts, from `folder`
    is_sse: bool = False  # it is known to speak the older transport
    is_literal: bool = False  # an editor gave it, with its variables filled in


def declared(configuration: Configuration) -> list[ServerDeclaration]:
    """List the servers that are switched on, by name.

    A later one takes a name's place whole, so that no header is sent to another's URL.
    """
    found = _in_settings(configuration.user, Path()) if configuration.user else []
    documents = {project_of(document): document for document in configuration.projects}
    files = {file.path.parent: file for file in configuration.server_files if file.is_trusted}
    for folder in configuration.folders.project:
        found += _in_file(files[folder]) if folder in files else []
        found += _in_settings(documents[folder], folder) if folder in documents else []
    by_name = {each.name: each for each in found}
    return [each for _, each in sorted(by_name.items()) if each.settings.enabled]


def server_names(configuration: Configuration) -> set[str]:
    """Collect the name of every server, even of one that is switched off or waits for trust."""
    documents = (*configuration.documents, *configuration.untrusted)
    names = {name for document in documents for name in document.values.get("mcp", {})}
    return names | {each.name for file in configuration.server_files for each in _in_file(file)}


def without_credentials(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not _is_credential(name)}


def _is_credential(name: str) -> bool:
    return name.startswith(_OURS) or is_withheld(name)


def expand_variables(
    server: ServerDeclaration, environment: Mapping[str, str], workspace: Path
) -> ServerDeclaration:
    """Return a declaration with each `${NAME}` filled in, and `cwd` whole. Raises `ServerError`."""
    project = {"CLAUDE_PROJECT_DIR": str(workspace / server.folder)}
    settings = server.settings
    if server.problem:
        raise ServerError(server.problem)
    if bool(settings.command) == bool(settings.url):
        raise ServerError("it needs either a command or a url")

    def value(match: re.Match[str]) -> str:
        name, default = match[1], match[2]
        found = (without_credentials(environment) | project).get(name)
        if default is not None:
            return found or default
        if _is_credential(name):
            raise ServerError(f"{name} is never given to a server; use another variable")
        if found is None:
            raise ServerError(f"the variable {name} is not set")
        return found

    def expand(text: str) -> str:
        return text if server.is_literal else _VARIABLE.sub(value, text)

    expanded = evolve(
        settings,
        command=settings.command and expand(settings.command),
        args=tuple(map(expand, settings.args)),
        env=project | {name: expand(text) for name, text in settings.env.items()},
        url=settings.url and expand(settings.url),
        headers={name: expand(text).strip() for name, text in settings.headers.items()},
        oauth_client_id=settings.oauth_client_id and expand(settings.oauth_client_id),
    )
    cwd = workspace / server.folder / os.path.expanduser(expand(server.cwd))
    return evolve(server, settings=expanded, cwd=str(cwd))


def _in_settings(document: Document, folder: Path) -> list[ServerDeclaration]:
    return [
        ServerDeclaration(name, str(document.path), structure(McpSettings, values), folder=folder)
        for name, values in document.values.get("mcp", {}).items()
    ]


def _in_file(file: loading.ServerFile) -> list[ServerDeclaration]:
    origin = str(file.path)
    try:
        match json.loads(file.text):
            case {"mcpServers": dict(entries)}:
                return [_entry(name, file.path, entry) for name, entry in entries.items()]
        problem = 'it has no "mcpServers" object'
    except (ValueError, RecursionError) as error:
        problem = f"it is not valid JSON: {error}"
    return [ServerDeclaration(loading.MCP_FILE_NAME, origin, McpSettings(), problem)]


def _entry(name: str, path: Path, entry: object) -> ServerDeclaration:
    origin = str(path)
    try:
        if not isinstance(entry, dict):
            raise ServerError("its entry should be an object")
        for key, off in _SWITCHES.items():
            if not isinstance(switch := entry.get(key, not off), bool):
                raise ServerError(f'"{key}" should be true or false')
            if switch is off:
                return ServerDeclaration(name, origin, McpSettings(enabled=False))
        if (kind := entry.get("type", "stdio")) not in _KINDS:
            raise ServerError(
                f"the type {json.dumps(kind)} is not supported; use stdio, http or sse"
            )
        oauth = _oauth(entry)
        settings = McpSettings(
            command=_texts(entry, "command", str),
            args=tuple(_texts(entry, "args", list)),
            env=_texts(entry, "env", dict),
            url=_texts(entry, "url", str),
            headers=_texts(entry, "headers", dict),
            oauth_client_id=oauth.get("clientId"),
            oauth_callback_port=oauth.get("callbackPort"),
            oauth_scopes=tuple(oauth.get("scopes", "").split()),
        )
        cwd = _texts(entry, "cwd", str)
        excluded = tuple(tool for key in _EXCLUDING_KEYS for tool in _texts(entry, key, list))
    except ServerError as error:
        return ServerDeclaration(name, origin, McpSettings(), str(error))
    # A key such as "//" or "_comment" is a comment.
    ignored = tuple(key for key in entry if key not in _KNOWN_KEYS and key[:1].isalpha())
    ignored += tuple(f"oauth.{key}" for key in oauth if key not in _OAUTH_KEYS)
    return ServerDeclaration(
        name, origin, settings, "", path.parent, excluded, ignored, cwd, is_sse=kind == "sse"
    )


def _oauth(entry: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(oauth := entry.get("oauth") or {}, dict):
        raise ServerError('"oauth" should be an object')
    for key, kind in _OAUTH_KEYS.items():
        if key in oauth and type(oauth[key]) is not kind:
            raise ServerError(f'"{key}" should be a {"number" if kind is int else "string"}')
    return oauth


def _texts(entry: Mapping[str, Any], key: str, kind: type[Any]) -> Any:
    value = entry.get(key) or kind()
    if isinstance(value, dict):  # a port or a switch is often written without quotes
        value = {k: json.dumps(v) if isinstance(v, int | float) else v for k, v in value.items()}
    members = value.values() if isinstance(value, dict) else value
    if not (isinstance(value, kind) and all(isinstance(each, str) for each in members)):
        raise ServerError(f'"{key}" should be {_SHAPES[kind.__name__]}')
    return value


def prefixes(servers: Iterable[str]) -> dict[str, str]:
    """Give each server the prefix of its tools' names.

    None starts with another, so that the rule `mcp__a__*` covers one server alone.
    """

    def plain(name: str) -> str:
        return re.sub("_+", "_", _valid(name)).strip("_") or "server"

    parts = _unique(servers, plain, _LONGEST_SERVER)
    return {name: f"{MCP_PREFIX}{part}__" for name, part in parts.items()}


def tool_names(prefix: str, tools: Iterable[str]) -> dict[str, str]:
    """Map a server's own names for its tools to those that the model is offered."""
    parts = _unique(tools, lambda name: _valid(name) or "tool", _LONGEST - len(prefix))
    return {name: prefix + part for name, part in parts.items()}


def _valid(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)


def _unique(names: Iterable[str], plain: Callable[[str], str], longest: int) -> dict[str, str]:
    """Make names valid and distinct. One that is fine is kept, and their order does not matter."""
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
