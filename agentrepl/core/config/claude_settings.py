"""Reads the deny and ask rules in Claude Code's settings files, as they are written there.

Another program owns these files, so a fault in one is a notice and never stops a start.
"""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from agentrepl.core.config.discovery import (
    CLAUDE_FILES,
    SettingsFolders,
    claude_user_file,
    shown_path,
)
from agentrepl.core.config.schema import nearest
from agentrepl.core.config.settings import RuleKind
from agentrepl.core.config.toml_document import MAX_DEPTH, TooDeep, read_text, statement_ends
from agentrepl.core.config.trust import as_list
from agentrepl.core.frozen import frozen
from agentrepl.core.runtime.errors import UsageError

_KINDS: tuple[RuleKind, ...] = ("ask", "deny")
_GRANTING_KEYS = ("allow", "additionalDirectories", "defaultMode")  # of "permissions"
# Other settings by which a user forbids something there.
_GUARDS = (
    ("hooks", "PreToolUse"),
    ("hooks", "PermissionRequest"),
    ("hooks", "UserPromptSubmit"),
    ("sandbox", "enabled"),
    ("disabledMcpjsonServers",),
    ("deniedMcpServers",),
    ("allowedMcpServers",),
    ("disableAutoMode",),
    ("disallowedTools",),
    ("ignorePatterns",),
)


@frozen
class ClaudeSettings:
    """Holds the deny and ask rules of one of Claude Code's files."""

    path: Path
    project: Path | None  # None for the user's own file
    rules: tuple[tuple[RuleKind, str], ...]


def read_claude_settings(
    folders: SettingsFolders, workspace: Path
) -> tuple[list[ClaudeSettings], list[str]]:
    """Read the user's file and each folder's, and say what in them forbids and does not hold."""
    user = claude_user_file()
    places: dict[Path, Path | None] = {user: None}
    for folder in folders.searched:
        for path in (folder / name for name in CLAUDE_FILES):
            if not (path.name == user.name and _is_same_folder(path.parent, user.parent)):
                places[path] = folder
    found, notices = [], []
    for path, project in places.items():
        try:
            values = _read(path)
        except UsageError as error:
            notices.append(f"{error} None of its deny and ask rules holds until that is mended.")
            continue
        if values:
            rules = tuple((kind, rule) for kind, rule in _rules(values) if isinstance(rule, str))
            found.append(ClaudeSettings(path, project, rules))
        if unheld := ", ".join(dict.fromkeys(_unheld(values))):
            notices.append(
                f"Ignored in {shown_path(path, workspace)}: {unheld}. Only the rules listed in "
                "permissions.deny and permissions.ask apply here."
            )
    return found, notices


def _is_same_folder(one: Path, other: Path) -> bool:
    return os.path.isdir(one) and os.path.isdir(other) and one.samefile(other)


def _read(path: Path) -> Mapping[str, Any]:
    text, _ = read_text(path) or ("", b"")
    if not text.strip():
        return {}
    try:
        statement_ends(text)  # JSON's brackets and strings are close enough to TOML's
        values = json.loads(text, object_pairs_hook=_joined)
    except (TooDeep, RecursionError):
        raise UsageError(f"{path} is nested past the limit of {MAX_DEPTH} levels.") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except ValueError:
        raise UsageError(f"{path} has a number that is too long.") from None
    if not (isinstance(values, dict) and isinstance(values.get("permissions") or {}, dict)):
        raise UsageError(f'{path} should look like {{"permissions": {{"deny": [...]}}}}.')
    return values


def _joined(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object in which a repeated key adds to the first, so that no rule is dropped."""
    values: dict[str, Any] = {}
    for key, value in pairs:
        key, value = _encodable(key), _encodable(value)
        match values.get(key), value:
            case list(earlier), list():
                earlier += value
            case dict(earlier), dict():
                values[key] = _joined([*earlier.items(), *value.items()])
            case _:
                values[key] = value
    return values


def _encodable(value: Any) -> Any:
    """Replace half a character, which JSON can spell and no terminal or path can take."""
    if isinstance(value, list):
        return [_encodable(each) if isinstance(each, str) else each for each in value]
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def _rules(values: Mapping[str, Any]) -> Iterator[tuple[RuleKind, object]]:
    permissions = values.get("permissions") or {}
    return ((kind, rule) for kind in _KINDS for rule in as_list(permissions.get(kind) or []))


def _unheld(values: Mapping[str, Any]) -> Iterator[str]:
    """Name the keys that forbid something, or look meant to, and are not obeyed."""
    for kind, rule in _rules(values):
        if not isinstance(rule, str):
            yield f"an entry of permissions.{kind} that is not a string"
    for key, value in (values.get("permissions") or {}).items():
        is_guard = key not in (*_KINDS, *_GRANTING_KEYS) or value in ("plan", "dontAsk")
        if value and is_guard and key[:1].isalpha():  # "//" and "$comment" are comments
            yield f"permissions.{key[:60]}"
    for key, value in values.items():
        is_stray = key.lower().startswith(("permissions.", "permissions "))
        if value and key != "permissions" and (is_stray or _is_near(key)):
            yield key[:60]
    for keys in _GUARDS:
        inner: Any = values
        for key in keys:
            inner = inner.get(key) if isinstance(inner, dict) else None
        if inner:
            yield ".".join(keys)


def _is_near(key: str) -> bool:
    return key.lower() in _KINDS or (key[:1] in "pP" and bool(nearest(key, ["permissions"], 0.8)))
