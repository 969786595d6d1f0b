"""Reads what one of Claude Code's settings files grants: allow rules, variables, hooks and folders.

None of it applies until the user trusts it. What cannot be used is kept with its cause, so that the
trust question and `doctor` can list it.
"""

import math
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from agentrepl.core.config.settings import HOOK_EVENTS, TOOL_MOMENTS, ClaudeHook, Moment
from agentrepl.core.config.trust import as_list
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import added_folder_problem

_MOMENTS = {event: moment for moment, event in HOOK_EVENTS.items()}
_GUARD_EVENTS = ("PreToolUse", "UserPromptSubmit", "PermissionRequest")
_TIMEOUT_SECONDS: Mapping[Moment, int] = {"prompt": 30, "exit": 2}
_USUAL_TIMEOUT_SECONDS, _MAX_TIMEOUT_SECONDS = 600, 86_400
_READ_KEYS = ("$schema", "permissions", "env", "hooks", "disableAllHooks")
_NAME_CHARS = 40
_MAX_ENV_CHARS = 20_000
_REFUSED_VARIABLES = (
    (
        r"ANTHROPIC_.*|CLAUDE_CODE_USE_.*",
        "it sets up Claude Code itself; here no such file chooses the server or key",
    ),
    (r"CLAUDE_(CODE_.*|CONFIG_DIR)|BASH_(DEFAULT|MAX)_.*", "it sets up Claude Code itself"),
    # The policy lets `ls` or `git status` run unasked, and knows what `~` and `cd` mean.
    (
        r"PATH|HOME|USER|TMPDIR|(OLD)?PWD|CDPATH|IFS|ENV|SHELL(OPTS)?|PS\d|GLOB(IGNORE|SORT)|BASH.*"
        r"|EXECIGNORE|POSIXLY_CORRECT|PROMPT_COMMAND|TMOUT|FUNCNEST|__agentrepl.*|_?(DY)?LD_.*"
        r"|(GCONV|GLIBC|RIPGREP|GREP|TAR|XZ|XDG_CONFIG)_.*|LOCPATH|AWK\w*PATH|OPENSSL_CONF|MAGIC"
        r"|GIT_(?!AUTHOR_|COMMITTER_).*|GNUPGHOME|TAPE|GZIP|UNZIP(OPT)?|\w*(PAGER|ASKPASS)|LESS.*",
        "it could change what a command that runs unasked does; set it in your own shell",
    ),
)


@frozen
class Skipped:
    """Names a part of a file that is not taken, with the cause as a clause."""

    what: str
    cause: str
    is_guard: bool = False  # it may be meant to forbid something


@frozen(kw_only=True)
class Grants:
    """Holds what a file would let happen once it is trusted."""

    allow: tuple[str, ...]  # in Claude Code's syntax
    variables: Mapping[str, str]
    hooks: tuple[ClaudeHook, ...]
    folders: tuple[Path, ...]  # resolved
    disables_hooks: bool  # those of all of Claude Code's files
    skipped: tuple[Skipped, ...]

    @property
    def keys(self) -> list[str]:
        """Name the settings that grant something."""
        parts = {
            "permissions.allow": self.allow,
            "permissions.additionalDirectories": self.folders,
            "env": self.variables,
            "hooks": self.hooks,
            "disableAllHooks": self.disables_hooks,
        }
        return [key for key, value in parts.items() if value]


def read_grants(values: Mapping[str, Any], folder: Path) -> Grants:
    """Read a file's values, whose relative paths start at `folder`."""
    permissions = values.get("permissions") or {}
    rules = [_rule(each) for each in as_list(permissions.get("allow") or [])]
    folders = [_folder(e, folder) for e in as_list(permissions.get("additionalDirectories") or [])]
    variables, hooks = list(_variables(values.get("env"))), list(_hooks(values.get("hooks")))
    found = (*rules, *folders, *variables, *hooks, *_unread(values))
    return Grants(
        allow=tuple(dict.fromkeys(each for each in rules if isinstance(each, str))),
        variables=dict(each for each in variables if isinstance(each, tuple)),
        hooks=tuple(dict.fromkeys(each for each in hooks if isinstance(each, ClaudeHook))),
        folders=tuple(dict.fromkeys(each for each in folders if isinstance(each, Path))),
        disables_hooks=values.get("disableAllHooks") is True,
        skipped=tuple(dict.fromkeys(each for each in found if isinstance(each, Skipped))),
    )


def _rule(value: object) -> str | Skipped:
    if isinstance(value, str):
        return value
    return Skipped("an entry of permissions.allow", "it is not a string")


def _folder(value: object, start: Path) -> Path | Skipped:
    if not (isinstance(value, str) and value and value.isprintable()):
        return Skipped("an entry of permissions.additionalDirectories", "it is not a path")
    path = Path(os.path.realpath(start / os.path.expanduser(value)))
    return Skipped(f"the folder {value}", cause) if (cause := added_folder_problem(path)) else path


def _variables(table: object) -> Iterator[tuple[str, str] | Skipped]:
    if not isinstance(table, dict):
        yield from [Skipped("env", 'it should look like {"NAME": "value"}')] * bool(table)
        return
    room = _MAX_ENV_CHARS
    for name, value in table.items():
        text = str(value).lower() if isinstance(value, bool) else str(value)
        causes = [cause for names, cause in _REFUSED_VARIABLES if re.fullmatch(names, name)]
        if not (name.isascii() and name.isidentifier()):
            causes.append("that is not a variable's name")
        if not isinstance(value, str | int | float) or "\0" in text:
            causes.append("its value is not text")
        if (size := len(name) + len(text)) > room:
            causes.append(f"a file's variables may have {_MAX_ENV_CHARS:,} characters in all")
        room -= 0 if causes else size
        yield Skipped(f"env.{name}", causes[0]) if causes else (name, text)


def _hooks(table: object) -> Iterator[ClaudeHook | Skipped]:
    if not isinstance(table, dict):
        cause = 'it should look like {"PreToolUse": [...]}'
        yield from [Skipped("hooks", cause, is_guard=True)] * bool(table)
        return
    for event, groups in table.items():
        if not (groups and event[:1].isalpha()):  # "//" and "$comment" are comments
            continue
        if event not in _MOMENTS:
            is_guard = event in _GUARD_EVENTS or event.lower().startswith("pretool")
            yield Skipped(f"hooks.{event}", "there is no such event here", is_guard)
            continue
        for group in as_list(groups):
            for each in _group(_MOMENTS[event], group):
                if isinstance(each, str):
                    yield Skipped(f"a hook in hooks.{event}", each, event in _GUARD_EVENTS)
                else:
                    yield each


def _group(when: Moment, group: object) -> Iterator[ClaudeHook | str]:
    """Yield the hooks that share a matcher, or in place of one the cause of its being unusable."""
    table = group if isinstance(group, dict) else {}
    matcher, handlers = table.get("matcher") or "*", table.get("hooks")
    if isinstance(matcher, str) and isinstance(handlers, list):
        yield from (_hook(when, matcher, handler) for handler in handlers)
    else:
        yield 'an entry should look like {"matcher": "...", "hooks": [...]}'


def _hook(when: Moment, matcher: str, handler: object) -> ClaudeHook | str:
    if not isinstance(handler, dict):
        return 'a hook should look like {"type": "command", "command": "..."}'
    if (kind := handler.get("type", "command")) != "command":
        return f"only hooks of type command run here, not {str(kind)[:_NAME_CHARS]}"
    command, arguments, condition = handler.get("command"), handler.get("args"), handler.get("if")
    if not (isinstance(command, str) and command.strip()):
        return "a hook has no command"
    if arguments is not None:
        if not (isinstance(arguments, list) and all(isinstance(each, str) for each in arguments)):
            return "a hook's args should be a list of strings"
        command = " ".join(map(_quoted, (command, *arguments)))
    elif handler.get("shell", "bash") != "bash":
        return "hooks run only in bash here"
    if condition and not (isinstance(condition, str) and when in TOOL_MOMENTS):
        return "a hook's if is one rule, and counts only before or after a call"
    return ClaudeHook(
        name=_name(command) or HOOK_EVENTS[when],
        when=when,
        command=command,
        tools=(matcher,) if when in TOOL_MOMENTS else ("*",),
        timeout=_timeout(when, handler.get("timeout")),
        matcher="*" if when in TOOL_MOMENTS else matcher,
        condition=condition or "",
        is_background=handler.get("async") is True or handler.get("asyncRewake") is True,
        blocks_on_failure=handler.get("onFailure") == "block",
    )


def _name(command: str) -> str:
    """Name a hook by the script that it starts, or else by its program. It may have neither."""
    plain = re.sub(r"\$\{?\w+\}?", "", command[:1000])
    words = [word.rpartition("/")[2] for word in re.findall(r"[\w./@+-]+", plain)]
    scripts = (word for word in words if re.search(r"\w\.(sh|bash|py|[cm]?[jt]s|rb|pl)$", word))
    name = next(scripts, next(filter(None, words), ""))[:_NAME_CHARS]
    return "" if name in ("if", "for", "while", "case", "cd", "test", "bash", "sh") else name


def _quoted(word: str) -> str:
    """Quote one word of a hook that is given as a list. Only the project's folder is filled in."""
    return '"$CLAUDE_PROJECT_DIR"'.join(
        shlex.quote(part) if part or not word else ""
        for part in word.split("${CLAUDE_PROJECT_DIR}")
    )


def _timeout(when: Moment, given: object) -> int:
    if isinstance(given, int | float) and not isinstance(given, bool) and given > 0:
        return math.ceil(min(given, 60 if when == "exit" else _MAX_TIMEOUT_SECONDS))
    return _TIMEOUT_SECONDS.get(when, _USUAL_TIMEOUT_SECONDS)


def _unread(values: Mapping[str, Any]) -> Iterator[Skipped]:
    if (values.get("permissions") or {}).get("defaultMode", "default") != "default":
        yield Skipped("permissions.defaultMode", "the mode comes from --mode, or our own settings")
    for key, value in values.items():
        if value and key not in _READ_KEYS and key[:1].isalpha():
            yield Skipped(key, "agentrepl does not read that setting")
