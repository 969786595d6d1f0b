"""Finds and reads Claude Code's settings files, and says which of them the user has trusted.

Their deny and ask rules hold at once, and what `claude_grants` reads waits for trust. Another
program owns these files, so a fault in one is a notice and never stops a start.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import evolve

from agentrepl.core.config.discovery import (
    CLAUDE_FILES,
    SettingsFolders,
    claude_user_file,
    shown_path,
)
from agentrepl.core.config.schema import nearest
from agentrepl.core.config.settings import ClaudeHook, RuleKind
from agentrepl.core.config.toml_document import (
    MAX_DEPTH,
    TooDeep,
    check_rule_count,
    read_text,
    statement_ends,
)
from agentrepl.core.config.trust import Trust, TrustStore, as_list
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.folders import state_folder
from agentrepl.core.json_data import at
from agentrepl.core.runtime.errors import UsageError

if TYPE_CHECKING:
    from agentrepl.core.config.claude_grants import Grants

_KINDS: tuple[RuleKind, ...] = ("ask", "deny")
_GRANTING_KEYS = ("allow", "additionalDirectories", "defaultMode")  # of "permissions"
# Claude Code rewrites its files for a change of theme or model, which is no cause to ask again.
_TRUSTED_KEYS = ("permissions", "env", "hooks", "disableAllHooks")
# Other settings by which a user forbids something there.
_GUARDS = (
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
    """Holds one of Claude Code's files."""

    path: Path
    project: Path | None  # None for the user's own file
    rules: tuple[tuple[RuleKind, str], ...]  # those that deny or ask
    grants: "Grants"
    digest: str  # of all that trust covers
    is_outer: bool  # it lies above the project, so nothing that it grants ever applies
    stored: Trust

    @property
    def is_trusted(self) -> bool:
        return self.stored.digest == self.digest and not self.is_outer

    @property
    def needs_trust(self) -> bool:
        """Tell whether trusting it would make more of it apply."""
        return bool(self.grants.keys) and not (self.is_trusted or self.is_outer)

    @property
    def is_refused(self) -> bool:
        return self.stored.refused == self.digest

    def record(self, trust: Trust) -> None:
        """Store the user's answer about this file. Raises `UsageError`."""
        _trust_store(self.path).put(self.project or self.path.parent, trust)


def read_claude_settings(
    folders: SettingsFolders, workspace: Path, accepted: Mapping[Path, Trust]
) -> tuple[list[ClaudeSettings], list[str]]:
    """Read the user's file and each folder's, and say what in them forbids and does not hold.

    `accepted` stands in for the stored trust of the files that it names.
    """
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
            notices.append(f"{error} None of its rules and hooks holds until that is mended.")
            continue
        if not values:
            # A sandboxed command can create the file, and must not inherit the trust of an old one.
            _trust_store(path).forget(project or path.parent)
            continue
        file = _settings(path, project, values, is_outer=project in folders.outer)
        found.append(evolve(file, stored=accepted.get(path, file.stored)))
        notices += _guard_notices(file, values, shown_path(path, workspace))
    return found, notices


def active_hooks(files: Sequence[ClaudeSettings]) -> Iterator[tuple[ClaudeHook, Path | None]]:
    """Yield the hooks of the trusted files, each once, with the folder of its project."""
    trusted = [file for file in files if file.is_trusted]
    if not any(file.grants.disables_hooks for file in trusted):
        yield from dict.fromkeys((hook, f.project) for f in trusted for hook in f.grants.hooks)


def _settings(
    path: Path, project: Path | None, values: Mapping[str, Any], *, is_outer: bool
) -> ClaudeSettings:
    from agentrepl.core.config.claude_grants import read_grants  # a bare start is spared it

    # In the user's file, a relative folder starts at home: it cannot mean one in every project.
    grants = read_grants(values, project or Path.home())
    # The folders count as resolved, so that turning one into a link elsewhere asks again.
    covered = [*map(values.get, _TRUSTED_KEYS), [*map(str, grants.folders)]]
    return ClaudeSettings(
        path,
        project,
        tuple((kind, rule) for kind, rule in _rules(values) if isinstance(rule, str)),
        grants,
        Trust.of(json.dumps(covered, sort_keys=True)).digest,
        is_outer,
        _trust_store(path).get(project or path.parent),
    )


def _trust_store(path: Path) -> TrustStore:
    is_local = path.name == CLAUDE_FILES[1].name
    return TrustStore(state_folder() / ("claude-local-trust" if is_local else "claude-trust"))


def _guard_notices(file: ClaudeSettings, values: Mapping[str, Any], shown: str) -> Iterator[str]:
    if unheld := ", ".join(dict.fromkeys(_unheld(values))):
        yield f"Ignored in {shown}: {unheld}. To forbid something here, use permissions.deny."
    for each in file.grants.skipped:
        if each.is_guard:
            yield f"Ignored in {shown}: {each.what[:60]}, because {each.cause}."
    if file.is_outer and any(hook.when in ("before", "prompt") for hook in file.grants.hooks):
        yield (
            f"Ignored in {shown}: hooks. It is outside this project, so only its deny and ask "
            "rules apply."
        )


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
    lists = ((values.get("permissions") or {}).get(kind) or [] for kind in (*_KINDS, "allow"))
    check_rule_count(path, sum(len(as_list(each)) for each in lists))
    return values


def _joined(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object in which a repeated key adds to the first, so that no rule is dropped."""
    values: dict[str, Any] = {}
    _add(values, ((_encodable(key), _encodable(value)) for key, value in pairs))
    return values


def _add(values: dict[str, Any], pairs: Iterable[tuple[str, Any]]) -> None:
    for key, value in pairs:
        match values.get(key), value:
            case list(earlier), list():
                earlier += value
            case dict(earlier), dict():
                _add(earlier, value.items())
            case _:
                values[key] = value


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
    yield from (".".join(keys) for keys in _GUARDS if at(values, *keys))


def _is_near(key: str) -> bool:
    return key.lower() in _KINDS or (key[:1] in "pP" and bool(nearest(key, ["permissions"], 0.8)))
