"""Makes a worktree on a new branch, and removes one when nothing in it would be lost.

Both block.
"""

import contextlib
import glob
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import evolve

from agentrepl.agent.changes.neighbours import is_open_in
from agentrepl.agent.worktrees.changes import COPY, WorktreeChanges
from agentrepl.agent.worktrees.git import Checkout, GitError
from agentrepl.agent.worktrees.ignored import files_in, possible_work
from agentrepl.core.config.discovery import CLAUDE_FILES, PROJECT_FILE, find_folders
from agentrepl.core.config.loading import MCP_FILE_NAME
from agentrepl.core.config.settings import WorktreeSettings
from agentrepl.core.config.trust import copy_trust
from agentrepl.core.fs.ignore_rules import STRAY_CACHES
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.fs.worktrees import SyncPoint, Worktree, worktrees_folder
from agentrepl.core.humanize import os_cause, plural, some_of
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.runtime.git import root_above
from agentrepl.core.text import valid_text
from agentrepl.undo.files import WorkingTree
from agentrepl.undo.retention import project_objects

# These go along whether or not they are committed, so that no rule or hook is left behind.
_SETTINGS_FILES = (PROJECT_FILE, *CLAUDE_FILES, Path(MCP_FILE_NAME), Path("CLAUDE.local.md"))
_NAME_WORDS = 3
_MAX_LISTED = 4
_LEFT_DETACHED = re.compile(r"(?m)^checkout: moving from ([0-9a-f]{40,64}) to ")


def create(folder: Path, settings: WorktreeSettings, prompt: str = "") -> tuple[Path, list[str]]:
    """Make a worktree of the repository around a folder, at its last commit.

    Return that folder's counterpart in it, and warnings for the user. Raises `UsageError`.
    """
    if (top := root_above(folder)) is None:
        raise UsageError(
            f"A worktree needs a git repository, and {folder} is in none. "
            "Run git init, and make a commit."
        )
    main = Checkout(top)
    if (start := main.head) is None:
        raise UsageError("A worktree starts from a commit, and there is none yet. Make one first.")
    if worktrees_folder().is_relative_to(top):
        raise UsageError(
            f"Worktrees go in {worktrees_folder()}, which is inside this repository. "
            "Set XDG_DATA_HOME to a folder outside it."
        )
    words = re.findall(r"[a-z0-9]{1,16}", prompt[:200].lower())[:_NAME_WORDS]
    name = "-".join([*words, os.urandom(3).hex()])
    path = worktrees_folder() / f"{valid_text(top.name)[:40]}-{name}"
    worktree = Worktree(path=path, main=top, branch=f"agentrepl/{name}", start=start)
    wanted, warnings = _to_copy(folder, top, settings.copy)
    changed = (line[3:] for line in main.status() if Path(line[3:]).name not in STRAY_CACHES)
    lacking = [name for name in changed if name not in wanted]
    workspace = path / folder.relative_to(top)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        main.run("worktree", "add", "--quiet", "-b", worktree.branch, str(path), start)
        workspace.mkdir(parents=True, exist_ok=True)
        point = _copy_in(worktree, wanted, workspace)
        now = time.time_ns()
        evolve(worktree, setup=settings.setup, made_ns=now, ready_ns=now, points=(point,)).save()
    except (OSError, GitError) as error:
        with contextlib.suppress(GitError):
            _discard(worktree)
        cause = f"{os_cause(error)}." if isinstance(error, OSError) else error
        raise UsageError(f"The worktree could not be made: {cause}") from error
    copy_trust(top, path)
    lacking = [each for each in lacking if not _holds_only(top, each, wanted)]
    if lacking:
        names = some_of([valid_text(each) for each in lacking], _MAX_LISTED)
        warnings.append(f"The worktree lacks the main checkout's uncommitted changes: {names}.")
    return workspace, warnings


def remove_if_merged(worktree: Worktree) -> str:
    """Remove a worktree unless something in it would be lost, and tell the user which it was."""
    try:
        if not (reason := _reason_to_keep(worktree)):
            work = dict(possible_work(worktree))
            if (newer := next((name for name, is_new in work.items() if is_new), None)) is None:
                return _remove(worktree, list(work))
            reason = f"it holds the ignored file {valid_text(newer)}"
    except UsageError as error:
        reason = f"it could not be checked or removed ({str(error).rstrip('.')})"
    except OSError as error:
        reason = f"it could not be checked ({os_cause(error)})"
    return (
        f"The worktree is kept, as {reason}. "
        f"To throw it away: git worktree remove --force {worktree.shown_path}"
    )


def _to_copy(folder: Path, top: Path, patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the paths to copy in, from the top, and a warning for each pattern that cannot be."""
    places = (each / name for each in find_folders(folder).project for name in _SETTINGS_FILES)
    found = [str(p.relative_to(top)) for p in places if p.is_file() and p.is_relative_to(top)]
    warnings = []
    for pattern in patterns:
        parts = Path(pattern).parts
        if not parts or os.path.isabs(pattern) or ".." in parts:
            warnings.append(f"Not copied: {pattern}. In worktree.copy, name it from {top}.")
            continue
        matches = glob.glob(pattern, root_dir=top, recursive=True, include_hidden=True)
        if not matches and glob.escape(pattern) == pattern:
            warnings.append(f"Not copied: {pattern}, which worktree.copy names, is not in {top}.")
        found += (os.path.normpath(each) for each in matches if ".git" not in Path(each).parts)
    return [name for name in dict.fromkeys(found) if name != "."], warnings


def _copy_in(worktree: Worktree, names: Sequence[str], workspace: Path) -> SyncPoint:
    """Copy files and folders in, and return the point that keeps them from counting as changes."""
    files = WorkingTree(Workspace(worktree.path), project_objects(workspace))
    for name in names:
        source, target = worktree.main / name, worktree.path / name
        if files.false_parent(name) or target.is_symlink():
            continue  # it would be written through a link that the repository has
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
        elif source.is_file():
            shutil.copy2(source, target)
    own = Checkout(worktree.path)
    seen = [*own.untracked(), *own.listed("ls-files", "-z", "--modified")] if names else []
    copied = (name for name in seen if _is_among(name, names) and not name.endswith("/"))
    return SyncPoint(COPY, {name: files.state(name) for name in copied}, worktree.start)


def _is_among(name: str, places: Sequence[str]) -> bool:
    return any(f"{name}/".startswith(f"{place}/") for place in places)


def _holds_only(top: Path, name: str, places: Sequence[str]) -> bool:
    """Say whether all of a file or folder is among some places."""
    if not (places and name.endswith("/")):
        return _is_among(name, places)
    return all(_is_among(each, places) for each in files_in(top, name))


def _reason_to_keep(worktree: Worktree) -> str:
    own = Checkout(worktree.path)
    if is_open_in(worktree.path):
        return "another conversation is open in it"
    if own.answer("symbolic-ref", "--quiet", "HEAD") is None:
        return "it is on no branch"
    plan = WorktreeChanges(worktree, project_objects(worktree.path), trusts_merges=False).plan()
    if plan.changes:
        return f"its changes to {plural(len(plan.changes), 'file')} await /merge"
    entries = (line.split("\t", 1) for line in own.listed("ls-files", "-z", "--stage"))
    submodules = (name for facts, name in entries if facts.startswith("160000"))
    filled = (name for name in submodules if any(files_in(own.top, f"{name}/")))
    staged = (line[3:] for line in own.status() if line[0] not in " ?D" and line[1] != " ")
    for kind, names in (
        ("what no merge carries:", [*plan.left_out, *filled]),
        ("a staged version of", staged),
        ("a commit that is on no branch:", _commits_left_behind(own)),
    ):
        if name := next(iter(names), None):
            return f"it holds {kind} {valid_text(name)}"
    return ""


def _commits_left_behind(own: Checkout) -> Iterator[str]:
    """Yield the commits made on no branch, which the worktree's own reflog alone leads to."""
    for left in dict.fromkeys(_LEFT_DETACHED.findall(own.run("log", "-g", "--format=%gs", "--"))):
        if own.run("rev-list", "-1", "--ignore-missing", left, "--not", "--glob=refs/*", "--"):
            yield left[:10]


def _remove(worktree: Worktree, doubtful: Sequence[str]) -> str:
    """Remove a worktree, but save the files that either its set-up or the user made meanwhile."""
    saved = evolve(worktree, path=worktrees_folder() / "saved" / worktree.path.name)
    if doubtful:
        saved.path.mkdir(parents=True)
    try:
        for name in doubtful:
            (saved.path / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(worktree.path / name, saved.path / name, follow_symlinks=False)
        has_branch = _discard(worktree)
    except (OSError, GitError):
        if doubtful and all(os.path.lexists(worktree.path / name) for name in doubtful):
            shutil.rmtree(saved.path, ignore_errors=True)
        raise
    with contextlib.suppress(OSError):
        evolve(worktree, points=(), installs=()).save()
    names = some_of([valid_text(name) for name in doubtful], _MAX_LISTED)
    return (
        "The worktree is removed, as the main checkout has all that it changed."
        + f" The branch {worktree.branch} stays." * has_branch
        + f" Ignored files from its set-up are saved in {saved.shown_path}: {names}." * bool(names)
    )


def _discard(worktree: Worktree) -> bool:
    """Remove a worktree, and its branch if nothing was committed. Say whether the branch stays."""
    main, reference = Checkout(worktree.main), f"refs/heads/{worktree.branch}"
    if os.path.lexists(worktree.path):
        # With one --force, git still refuses a worktree that has a `git worktree lock`.
        main.run("worktree", "remove", "--force", str(worktree.path))
    tip = main.answer("rev-parse", "--verify", "--quiet", reference)
    if tip == worktree.start:
        with contextlib.suppress(GitError):  # it may be checked out elsewhere
            main.run("branch", "--quiet", "-D", worktree.branch)
            return False
    return tip is not None
