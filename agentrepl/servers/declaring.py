"""The servers that the settings and a trusted `.mcp.json` declare."""

import json
import re
from collections.abc import Mapping
from typing import Any

from attrs import evolve

from agentrepl.config import server_file
from agentrepl.config.loading import Configuration
from agentrepl.config.settings import McpSettings
from agentrepl.config.structure import structure
from agentrepl.records import frozen

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_OURS = "ANTHROPIC_"  # the key, the token, and headers that may hold either
_SHAPES = {"str": "a string", "list": "a list of strings", "dict": "an object of strings"}


class ServerError(Exception):
    """The message is the cause, as a clause without a full stop."""


@frozen
class Declared:
    name: str
    origin: str
    settings: McpSettings  # as written, so that it can be shown without its secrets
    problem: str = ""


def declared(configuration: Configuration) -> list[Declared]:
    """A later one takes a name's place whole, so that no header is sent to another's URL."""
    user, project = (
        [
            Declared(name, str(document.path), structure(McpSettings, values))
            for name, values in document.values.get("mcp", {}).items()
        ]
        if document
        else []
        for document in (configuration.user, configuration.project)
    )
    file = configuration.server_file
    shared = _in_file(file) if file and file.is_trusted else []
    by_name = {each.name: each for each in (*user, *shared, *project)}
    return [each for _, each in sorted(by_name.items()) if each.settings.enabled]


def without_credentials(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not name.startswith(_OURS)}


def expanded(server: Declared, environment: Mapping[str, str]) -> McpSettings:
    """Raises `ServerError`."""
    settings = server.settings
    if server.problem:
        raise ServerError(server.problem)
    if bool(settings.command) == bool(settings.url):
        raise ServerError("it needs either a command or a url")

    def value(match: re.Match[str]) -> str:
        name, default = match[1], match[2]
        found = without_credentials(environment).get(name)
        if default is not None:
            return found or default
        if name.startswith(_OURS):
            raise ServerError(f"{name} is never given to a server; use another variable")
        if found is None:
            raise ServerError(f"the variable {name} is not set")
        return found

    def expand(text: str) -> str:
        return _VARIABLE.sub(value, text)

    return evolve(
        settings,
        command=settings.command and expand(settings.command),
        args=tuple(map(expand, settings.args)),
        env={name: expand(text) for name, text in settings.env.items()},
        url=settings.url and expand(settings.url),
        headers={name: expand(text).strip() for name, text in settings.headers.items()},
    )


def _in_file(file: server_file.ServerFile) -> list[Declared]:
    origin = str(file.path)
    try:
        match json.loads(file.text):
            case {"mcpServers": dict(entries)}:
                return [_entry(name, origin, entry) for name, entry in entries.items()]
        problem = 'it has no "mcpServers" object'
    except (ValueError, RecursionError) as error:
        problem = f"it is not valid JSON: {error}"
    return [Declared(server_file.NAME, origin, McpSettings(), problem)]


def _entry(name: str, origin: str, entry: object) -> Declared:
    """Keys that only other programs know are passed over."""
    try:
        if not isinstance(entry, dict):
            raise ServerError("its entry should be an object")
        if (kind := entry.get("type", "stdio")) not in ("stdio", "http", "streamable-http"):
            raise ServerError(f"the type {json.dumps(kind)} is not supported; use stdio or http")
        settings = McpSettings(
            command=_texts(entry, "command", str),
            args=tuple(_texts(entry, "args", list)),
            env=_texts(entry, "env", dict),
            url=_texts(entry, "url", str),
            headers=_texts(entry, "headers", dict),
        )
    except ServerError as error:
        return Declared(name, origin, McpSettings(), str(error))
    return Declared(name, origin, settings)


def _texts(entry: Mapping[str, Any], key: str, kind: type[Any]) -> Any:
    value = entry.get(key) or kind()
    members = value.values() if isinstance(value, dict) else value
    if not (isinstance(value, kind) and all(isinstance(each, str) for each in members)):
        raise ServerError(f'"{key}" should be {_SHAPES[kind.__name__]}')
    return value
