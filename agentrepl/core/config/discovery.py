"""Finds the folders whose settings apply in a workspace, by looking upwards from it."""

import os
from pathlib import Path

from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import is_shared
from agentrepl.core.fs.worktrees import find_worktree

PROJECT_FILE = Path(".agentrepl", "config.toml")
CLAUDE_FILES = (Path(".claude", "settings.json"), Path(".claude", "settings.local.json"))


@frozen
class SettingsFolders:
    """Holds resolved folders, each list from the outermost inwards."""

    project: tuple[Path, ...] = ()  # from the repository's root down to the workspace
    outer: tuple[Path, ...] = ()  # above those: only their deny and ask rules apply
    repository: Path | None = None
    shared: Path | None = None  # the folder, such as /tmp, that ended the search

    @property
    def searched(self) -> tuple[Path, ...]:
        return (*self.outer, *self.project)


def find_folders(workspace: Path) -> SettingsFolders:
    """Search from a resolved workspace up to the home folder, a shared folder or the root.

    Home is never part of a project below it, or a rule that was saved there would allow things
    in all of them. What forbids things above a checkout does so in its worktrees too.
    """
    home = Path(os.path.realpath(os.path.expanduser("~")))
    project: list[Path] = []
    outer: list[Path] = []
    repository = shared = None
    for folder in (workspace, *workspace.parents):
        if folder != workspace and is_shared(folder):
            shared = folder
            break
        if repository or (folder == home and folder != workspace):
            outer.insert(0, folder)
        else:
            project.insert(0, folder)
            repository = folder if os.path.lexists(folder / ".git") else None
        if folder == home:
            break
    if worktree := find_worktree(workspace):
        outer = [*dict.fromkeys((*outer, *find_folders(worktree.main).outer))]
    return SettingsFolders(tuple(project), tuple(outer), repository, shared)


def claude_user_file() -> Path:
    """Return the path of the user's own Claude Code settings."""
    chosen = os.environ.get("CLAUDE_CONFIG_DIR", "")
    folder = chosen if os.path.isabs(chosen) else os.path.expanduser("~/.claude")
    return Path(folder, "settings.json")


def rule_files(workspace: Path) -> list[Path]:
    """List the existing files, but for the user's config.toml, that a workspace has rules from."""
    folders = find_folders(workspace).searched
    paths = (folder / name for folder in folders for name in (PROJECT_FILE, *CLAUDE_FILES))
    return [path for path in (claude_user_file(), *paths) if os.path.exists(path)]


def shown_path(path: Path, workspace: Path) -> str:
    """Spell a settings file's path as briefly as the user could type it in the workspace."""
    home = os.path.expanduser("~")
    from_home = [f"~/{path.relative_to(home)}"] if path.is_relative_to(home) else []
    return min(os.path.relpath(path, workspace), *from_home, str(path), key=len)
