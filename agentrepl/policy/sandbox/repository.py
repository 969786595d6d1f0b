"""Works out how far a plain git command may write in a repository's own folder.

Git itself can be trusted there, and other code cannot: whatever may replace `HEAD` or add a file
can make git read other settings later. So code that git would start needs consent.
"""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from attrs import evolve

from agentrepl.core.frozen import frozen
from agentrepl.core.fs.repository import common_folder, git_folder
from agentrepl.core.fs.workspace import Workspace, find_program, real_path
from agentrepl.core.regex import lazy_regex
from agentrepl.core.runtime.git import Repository, root_above
from agentrepl.policy.shell.acts import Act, ActKind

_GIT_SECONDS = 10
_HOOKS_OF_ALL = ("post-index-change", "reference-transaction")
_HOOKS_OF_COMMITS = (
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-rewrite"),
    *("pre-merge-commit", "post-merge", "pre-auto-gc"),
)
_HOOKS = {
    **dict.fromkeys(("commit", "merge", "cherry-pick", "revert"), _HOOKS_OF_COMMITS),
    **dict.fromkeys(("switch", "checkout", "restore", "stash"), ("post-checkout",)),
}
_NAMES_A_PROGRAM = lazy_regex(
    r"filter\..*\.(clean|smudge|process)|merge\..*\.driver|core\.fsmonitor|hook\..*\.command"
    r"|diff\.(.*\.textconv)|trailer\..*\.(cmd|command)"
)
# Many users set these, so they count only if they may name something of the workspace's.
_NAMES_A_TOOL = lazy_regex(r"gpg\.(.*\.)?(program|defaultkeycommand)|diff\.(external|.*\.command)")
_KNOWN_PROGRAM = lazy_regex(r"|true|false|git-lfs [\w %-]+")
_STARTED_BY_NAME = ("env", "bash", "sh", "git", "git-lfs", "gpg", "ssh-keygen")
# With the whole tree out of reach, the others would stop half way.
_SPARE_THE_TREE = ("add", "commit", "branch", "tag")


@frozen
class GitFolders:
    """Names where a repository keeps its data. The two differ in a linked worktree."""

    own: Path
    common: Path

    @classmethod
    def of(cls, top: Path) -> "GitFolders":
        return cls(real_path(git_folder(str(top))), real_path(common_folder(str(top))))

    @property
    def guarded(self) -> list[Path]:
        """Return what must stay read-only. A folder among these may be missing."""
        folders = ("hooks", "modules", "worktrees")
        files = ("config", "config.worktree", "commondir", "gitdir")
        places = dict.fromkeys((self.common, self.own))
        return [
            *(self.common / name for name in folders),
            *(self.own / "modules" for _ in places.keys() - {self.common}),
            *(place / name for place in places for name in files if (place / name).exists()),
        ]


def admit_plain_git(acts: Sequence[Act], workspace: Workspace) -> tuple[list[Act], Path | None]:
    """Return the acts as they are to be judged, and the repository that they may write in, if any.

    It takes plain git commands in the workspace's own repository, among others that only read.
    One that would start other code is marked as needing consent. It blocks.
    """
    top = root_above(workspace.root) if any(act.plain_git for act in acts) else None
    if top is None or (top / ".git").is_symlink():
        return list(acts), None
    for act in acts:
        only_reads = act.kind is ActKind.PROVEN and not (act.writes or act.deletes)
        has_room = workspace.contains(top) or act.plain_git in _SPARE_THE_TREE
        is_elsewhere = act.repository not in (None, top)
        if act.is_guess or is_elsewhere or not (only_reads or (act.plain_git and has_room)):
            return list(acts), None
    try:
        started_code = _StartedCode(top, workspace)
    except (OSError, subprocess.SubprocessError):
        return list(acts), None
    return [started_code.marked(act) if act.plain_git else act for act in acts], top


def would_record(top: Path, paths: Iterable[Path], workspace: Workspace) -> bool:
    """Tell whether git tracks any of these or would add it. If hidden, it would record it empty."""
    names = [str(path) for path in paths if path.is_relative_to(top)]
    try:
        return bool(
            names and _git(top, workspace, "ls-files", "-zco", "--exclude-standard", *names)
        )
    except (OSError, subprocess.SubprocessError):
        return True


class _StartedCode:
    """Finds the code, other than its own, that git may start in a repository."""

    def __init__(self, top: Path, workspace: Workspace) -> None:
        pairs = (line.partition("\n") for line in _git(top, workspace, "config", "-z", "--list"))
        settings = [(key, value) for key, _, value in pairs]
        moved = (value for key, value in settings if key == "core.hookspath")
        self._hook_folders = [
            GitFolders.of(top).common / "hooks",
            *(top / os.path.expanduser(folder) for folder in moved),
        ]
        self._of_all = next(self._programs(settings, top, workspace), "")
        places = map(real_path, self._hook_folders)
        self._has_hooks_in_tree = any(
            place.is_relative_to(top) and not place.is_relative_to(top / ".git") for place in places
        )

    def marked(self, act: Act) -> Act:
        """Return the act, as one that needs consent if git would start other code for it."""
        hooks = (
            f"the hook {name}"
            for name in (*_HOOKS.get(act.plain_git, ()), *_HOOKS_OF_ALL)
            if any(os.access(folder / name, os.X_OK) for folder in self._hook_folders)
        )
        doubt = next(hooks, self._of_all)
        if not doubt and self._has_hooks_in_tree and act.plain_git not in _SPARE_THE_TREE:
            doubt = "a hook that it checks out"
        if not doubt:
            return act
        return evolve(act, note=f"{act.note}, and lets {doubt} write in .git", needs_consent=True)

    @staticmethod
    def _programs(
        settings: list[tuple[str, str]], top: Path, workspace: Workspace
    ) -> Iterator[str]:
        for key, value in settings:
            if _NAMES_A_PROGRAM.fullmatch(key) and not _KNOWN_PROGRAM.fullmatch(value):
                yield f"the program in {key}"
            if _NAMES_A_TOOL.fullmatch(key) and value and not _is_installed(value, workspace):
                yield f"the program in {key}"
        for name in _STARTED_BY_NAME:
            if shutil.which(name) and not _is_installed(name, workspace):
                yield f"the workspace's own {name}"
        # Once it is added, git obeys its settings, which a sandboxed command may have written.
        for name in _git(top, workspace, "ls-files", "-zo", "--exclude-standard"):
            if name.endswith("/"):
                yield f"the settings of the repository {name}"


def _is_installed(command: str, workspace: Workspace) -> bool:
    """Tell whether a command is a program from outside the workspace, with options at most."""
    command = re.sub(r" --?[\w=-]+(?= |$)", "", command)
    found = shutil.which(command) if os.path.isabs(command) or "/" not in command else None
    trusted = found and find_program(command, workspace)
    return bool(found and trusted and os.path.realpath(found) == os.path.realpath(trusted))


def _git(top: Path, workspace: Workspace, *arguments: str) -> list[str]:
    return Repository.at(top, workspace, time.monotonic() + _GIT_SECONDS).entries(*arguments)
