"""Looks on disk at what a call would touch, and asks git whether it has a copy.

The results are the lines that the dialog shows before the user answers.
"""

import contextlib
import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path

from attrs import define

from agentrepl.core.decision import Decision, DiskCheck
from agentrepl.core.effects import Effects
from agentrepl.core.fs.ignore_rules import STRAY_CACHES
from agentrepl.core.fs.workspace import Workspace, display
from agentrepl.core.humanize import plural
from agentrepl.core.runtime.git import Repository, root_above

_BUDGET_SECONDS = 0.3
_MAX_FILES = 10_000
_MAX_LINES = 3  # of one kind; more paths than this share a line
_STREAMS = {Path("/dev", name) for name in ("null", "stdin", "stdout", "stderr")}
# To look into a submodule, git would run there under the submodule's own settings.
_STATUS = "status --porcelain -z --no-renames -unormal --ignored=matching --ignore-submodules=dirty"


class GitState(Enum):
    """Says whether git has a copy of a path. The members go from the most worth a warning down."""

    CHANGED = auto()
    UNTRACKED = auto()
    IGNORED = auto()
    UNKNOWN = auto()
    NO_REPOSITORY = auto()
    COMMITTED = auto()


# For a file, and for a folder.
_GIT_WORDS = {
    GitState.CHANGED: ("uncommitted changes in", "uncommitted changes in"),
    GitState.UNTRACKED: ("untracked, so git has no copy:", "untracked files in"),
    GitState.IGNORED: ("ignored, so git has no copy:", "git-ignored files in"),
    GitState.UNKNOWN: ("could not check with git:", "could not check with git:"),
    GitState.NO_REPOSITORY: ("not in a git repository:", "not in a git repository:"),
    GitState.COMMITTED: ("no uncommitted changes in", "no uncommitted changes in"),
}


@define
class _Tally:
    files: int = 0
    is_whole: bool = True
    has_repository: bool = False


def run_checks(
    decision: Decision,
    effects: Effects,
    workspace: Workspace,
    origins: Mapping[Path, Collection[str]] | None = None,
) -> tuple[DiskCheck, ...]:
    """Look at what a call would touch. Warnings come first. It blocks for about 300 ms at most.

    `origins` has, for a file, the blobs from which the agent alone has made it what it is now.
    Among them "" stands for no file.
    """
    began, findings = time.monotonic(), decision.findings
    reads = _distinct(effects.reads, *(finding.reads for finding in findings))
    writes = _distinct(effects.writes, *(finding.writes for finding in findings))
    deletes = _distinct(*(finding.deletes for finding in findings))
    checks = list(_outside_checks(reads, writes, deletes, workspace))
    # A command may touch more than it names, so only a file tool is known to stay inside.
    if (reads or writes) and not (checks or effects.fetches) and effects.runs is None:
        checks.append(DiskCheck("stays inside the workspace", is_warning=False))

    named = set(deletes)
    tallies = {
        path: _count(path, began + _BUDGET_SECONDS / 2)
        for path in deletes
        if os.path.lexists(path) and named.isdisjoint(path.parents)
    }
    checks += _deletion_checks(tallies, [finding.note for finding in findings], workspace)

    at_stake = [path for path, tally in tallies.items() if tally.files or not tally.is_whole]
    at_stake = _distinct(at_stake, filter(os.path.isfile, writes))
    states = _git_states(at_stake, workspace, began + _BUDGET_SECONDS)
    for path, tally in tallies.items():
        if tally.has_repository and states.get(path) in (GitState.COMMITTED, GitState.UNKNOWN):
            del states[path]  # git speaks for the outer repository alone
    own = [
        path
        for path, blobs in (origins or {}).items()
        if path in states
        and _is_agents_alone(path, states[path], blobs, workspace, began + _BUDGET_SECONDS)
    ]
    for group in _line_groups(own):
        checks.append(DiskCheck(f"only the agent has changed {_name(group, workspace)}", False))
    states = {path: state for path, state in states.items() if path not in own}
    checks += _git_checks(states, workspace)
    return tuple(sorted(checks, key=lambda check: not check.is_warning))


def _is_agents_alone(
    path: Path, state: GitState, origins: Collection[str], workspace: Workspace, deadline: float
) -> bool:
    """Say whether a file has changes that git lacks, and all of them are the agent's."""
    if state is GitState.COMMITTED:
        return False
    return "" in origins or (
        state is GitState.CHANGED and _committed_blob(path, workspace, deadline) in origins
    )


def _distinct(*groups: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(path for group in groups for path in group if path not in _STREAMS))


def _outside_checks(
    reads: list[Path],
    writes: list[Path],
    deletes: list[Path],
    workspace: Workspace,
) -> Iterator[DiskCheck]:
    said: set[Path] = set()
    for verb, paths in (("deletes", deletes), ("writes", writes), ("reads", reads)):
        outside = [path for path in paths if not (workspace.contains(path) or path in said)]
        said.update(outside)
        for group in _line_groups(outside):
            yield DiskCheck(
                f"{verb} outside the workspace: {_name(group, workspace)}", is_warning=True
            )


def _deletion_checks(
    tallies: dict[Path, _Tally], notes: Sequence[str], workspace: Workspace
) -> Iterator[DiskCheck]:
    """Count what would be deleted. A few plain files share a line, unless a note names them."""
    few = [] if len(tallies) > _MAX_LINES else tallies
    plain = [path for path in few if not (os.path.isdir(path) or os.path.islink(path))]
    said = {word.rstrip(",;:") for note in notes if "delete" in note for word in note.split()}
    names = [display(workspace, path) for path in plain]
    if unsaid := [name for name in names if not said.issuperset(name.split())]:
        yield DiskCheck(f"deletes {', '.join(unsaid)}", is_warning=True)
    for group in _line_groups([path for path in tallies if path not in plain]):
        name, files = _name(group, workspace), sum(tallies[path].files for path in group)
        counted = plural(files, "file")
        if files > _MAX_FILES:
            counted = f"over {_MAX_FILES:,} files"
        elif not all(tallies[path].is_whole for path in group):
            counted = f"at least {counted}" if files else "could not count its files"
        elif len(group) == 1 and os.path.islink(group[0]):
            counted = "a link"
        yield DiskCheck(f"deletes {name}: {counted}", is_warning=True)
    for group in _line_groups([path for path, tally in tallies.items() if tally.has_repository]):
        yield DiskCheck(f"a git repository is in {_name(group, workspace)}", is_warning=True)


def _git_checks(states: dict[Path, GitState], workspace: Workspace) -> Iterator[DiskCheck]:
    for state, (of_file, of_folder) in _GIT_WORDS.items():
        paths = [path for path, found in states.items() if found is state]
        names: dict[str, list[str]] = {}  # those with the same words share a line
        for group in _line_groups(paths):
            words = of_folder if _is_folder(group[0]) else of_file
            names.setdefault(words, []).append(_name(group, workspace))
        for words, listed in names.items():
            yield DiskCheck(f"{words} {', '.join(listed)}", state is not GitState.COMMITTED)


def _count(path: Path, deadline: float) -> _Tally:
    if not _is_folder(path):
        return _Tally(files=1)
    tally, folders = _Tally(has_repository=path.name == ".git"), [str(path)]
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if tally.files > _MAX_FILES or time.monotonic() > deadline:
                        tally.is_whole = False
                        return tally
                    tally.has_repository |= entry.name == ".git"
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    else:
                        tally.files += 1
        except OSError:
            tally.is_whole = False
    return tally


def _line_groups(paths: list[Path]) -> list[list[Path]]:
    """Give each path a line of its own, or all of them one line if they are many."""
    return [paths] if len(paths) > _MAX_LINES else [[path] for path in paths]


def _name(paths: Sequence[Path], workspace: Workspace) -> str:
    name = display(workspace, paths[0])
    if paths[0] == workspace.root:
        name = "the workspace"
    elif _is_folder(paths[0]):
        name = name.rstrip("/") + "/"
    return name if len(paths) == 1 else f"{name} and {len(paths) - 1:,} more"


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _git_states(
    paths: Sequence[Path], workspace: Workspace, deadline: float
) -> dict[Path, GitState]:
    """Return each path's state. A folder has the worst state of what it holds.

    `deadline` is on the monotonic clock.
    """
    states = dict.fromkeys(paths, GitState.UNKNOWN)
    by_root = defaultdict(list)
    for path in paths:
        if time.monotonic() > deadline:
            break
        if root := root_above(path):
            by_root[root].append(path)
        else:
            states[path] = GitState.NO_REPOSITORY
    for root, held in by_root.items():
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            states |= _states_in(Repository.at(root, workspace, deadline), held)
    return states


def _committed_blob(path: Path, workspace: Workspace, deadline: float) -> str | None:
    """Return the id of a file's content in the last commit, or None if git cannot tell."""
    if not (root := root_above(path)):
        return None
    try:
        name = f"HEAD:{path.relative_to(root)}"
        repository = Repository.at(root, workspace, deadline)
        return repository.ask("rev-parse", "--verify", name).decode().strip()
    except (OSError, subprocess.SubprocessError):
        return None


def _states_in(repository: Repository, paths: Sequence[Path]) -> dict[Path, GitState]:
    names = [str(path.relative_to(repository.root)) for path in paths]
    found: dict[GitState, set[str]] = defaultdict(set)
    for line in repository.entries(*repository.without_filters(), *_STATUS.split(), "--", *names):
        state = {"??": GitState.UNTRACKED, "!!": GitState.IGNORED}.get(line[:2])
        name = line[3:].rstrip("/")
        # A cache in a folder is no reason to warn about the folder.
        if not (state and os.path.basename(name) in STRAY_CACHES) or name in names:
            found[state or GitState.CHANGED].add(f"{name}/")
    for line in repository.entries("ls-files", "-z", "-v", "--", *names):
        # Status is blind to a file marked assume-unchanged or skip-worktree.
        found[GitState.COMMITTED if line[0] == "H" else GitState.UNKNOWN].add(line[2:] + "/")
    return {
        path: next((s for s in GitState if _overlaps(name, found[s])), GitState.UNKNOWN)
        for path, name in zip(paths, names, strict=True)
        if time.monotonic() < repository.deadline
    }


def _overlaps(name: str, listed: set[str]) -> bool:
    """Tell whether git listed a path, things in it, or a folder around it."""
    prefix = "" if name == "." else name + "/"
    return any(other.startswith(prefix) or prefix.startswith(other) for other in listed)
