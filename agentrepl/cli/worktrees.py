"""This module moves a conversation into a worktree, new or its own, and tidies up after it.

All of it blocks. The agent's code is imported only where there is a worktree.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from agentrepl.cli.options import Options
from agentrepl.cli.project import Project, flag_folders, flag_rules, open_project
from agentrepl.core.events import Level, Noticed
from agentrepl.core.fs.worktrees import find_worktree, main_folder
from agentrepl.core.runtime.errors import UsageError

Destination = tuple[Project, list[Noticed]]  # where to work, and what the user should know of that


def project_in(folder: Path, origin: Project, options: Options) -> Destination:
    """Load another folder's settings, with the rules and folders that the flags add."""
    if folder == origin.workspace.root:
        return origin, []
    given = flag_rules(options.allow, options.deny)
    project = open_project(folder=folder, given=given, added=flag_folders(options.add_dir))
    known = origin.configuration.notices
    new = (text for text in project.configuration.notices if text not in known)
    return project, [Noticed(text, Level.WARNING) for text in new]


def in_new_worktree(origin: Project, options: Options, prompt: str) -> Destination:
    """Make a worktree of the main checkout, named after a prompt. Raises `UsageError`."""
    from agentrepl.agent.worktrees.lifecycle import create

    main, _ = project_in(main_folder(origin.workspace.root), origin, options)
    folder, warnings = create(main.workspace.root, main.configuration.settings.worktree, prompt)
    try:
        project, told = project_in(folder, origin, options)
    except UsageError:
        tidy_up([folder])
        raise
    worktree = find_worktree(folder)
    assert worktree
    place = f"This is a new worktree, {worktree.shown_path}, on the branch {worktree.branch}."
    merging = " /merge brings its changes into the main checkout." * (not options.prints)
    return project, [
        Noticed(place + merging),
        *(Noticed(w, Level.WARNING) for w in warnings),
        *told,
    ]


def where_it_worked(worked_in: str, origin: Project, options: Options) -> Destination:
    """Return where a stored conversation goes on: in its own checkout, if it is this project's."""
    folder, main = Path(worked_in), main_folder(origin.workspace.root)
    if not worked_in or main_folder(folder) != main:
        return origin, []
    found = (each for each in (folder, main) if os.path.isdir(each))
    return project_in(next(found, origin.workspace.root), origin, options)


def tidy_up(folders: Iterable[Path]) -> list[str]:
    """Remove the worktrees of these folders that have nothing to lose, and say how each fared.

    The one that agentrepl was started in stays, since the user's shell is in it.
    """
    found = {each.path: each for each in map(find_worktree, folders) if each and each.exists}
    if not found:
        return []
    from agentrepl.agent.worktrees.lifecycle import remove_if_merged

    here = Path(os.path.realpath(os.curdir)) if os.path.isdir(os.curdir) else Path("/")
    return [remove_if_merged(each) for path, each in found.items() if not here.is_relative_to(path)]
