"""Keeps the variables that commands have exported, for the commands after them."""

import os
import re
import shlex
from collections.abc import Mapping

from agentrepl.core.regex import lazy_regex
from agentrepl.tools.shell.process import base_environment

_MAX_CHARACTERS = 100_000  # of all values, well short of what a program can be started with
_OF_ONE_SHELL = frozenset({"_", "PWD", "OLDPWD", "SHLVL", "PS1", "COLUMNS", "LINES"})
# These change how bash reads a command, which would then not be the one that was judged.
_NEVER_KEPT = lazy_regex(
    r"BASH.*|SHELLOPTS|ENV|IFS|HOME|USER|TMPDIR|CDPATH|GLOB.*|EXECIGNORE|POSIXLY_CORRECT|PS\d"
    r"|PROMPT_COMMAND|TMOUT|FUNCNEST|__agentrepl.*"
)
_NAME = lazy_regex(r"[A-Za-z_]\w*", re.ASCII)


class ShellEnvironment:
    """Holds how a shell's variables differ from agentrepl's own. It is never stored.

    `given` comes from trusted settings. It counts as usual, and so is not among the `changes`.
    """

    def __init__(self, given: Mapping[str, str] | None = None) -> None:
        self.given = given or {}
        self.changes: Mapping[str, str | None] = {}  # None is unset; replaced, never changed

    @property
    def variables(self) -> Mapping[str, str | None]:
        return {**self.given, **self.changes}

    def update(self, exported: Mapping[str, str | None]) -> list[str]:
        """Take in what a command exported or unset, and return the names that cannot be kept."""
        changes, refused = dict(self.changes), []
        usual = {**base_environment(), **self.given} if exported else {}
        for name, value in exported.items():
            if name in _OF_ONE_SHELL or not _NAME.fullmatch(name) or "\0" in (value or ""):
                continue
            if name == "PATH" and value is not None:
                value = ":".join(dict.fromkeys(value.split(":")))
            size = sum(len(each or "") for each in (*changes.values(), value))
            if _NEVER_KEPT.fullmatch(name) or size > _MAX_CHARACTERS:
                refused.append(name)
            elif value == usual.get(name) or (name == "PATH" and _is_usual_path(value)):
                changes.pop(name, None)
            else:
                changes[name] = value
        self.changes = changes
        return refused

    def preamble(self) -> str:
        """Return the lines of bash that bring the variables back."""
        lines = [
            f"unset -v {name}" if value is None else f"export {name}={shlex.quote(value)}"
            for name, value in self.variables.items()
        ]
        if folder := self.changes.get("VIRTUAL_ENV"):
            path = (self.changes.get("PATH") or os.environ.get("PATH", "")).split(":")
            without = shlex.quote(":".join(each for each in path if each != f"{folder}/bin"))
            lines.append(
                f"deactivate() {{ PATH={without}; unset -v VIRTUAL_ENV VIRTUAL_ENV_PROMPT; }}"
            )
        return "\n".join(("{ :", *lines, "} 2>/dev/null"))


def _is_usual_path(value: str | None) -> bool:
    return value == ":".join(dict.fromkeys(os.get_exec_path()))
