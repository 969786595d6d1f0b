"""Looks ahead at the files that a recursive reader, such as `grep -r`, would meet."""

import contextlib
import os
import re
from collections import deque
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

from agentrepl.core.frozen import frozen
from agentrepl.core.fs.encodings import open_regular
from agentrepl.core.fs.ignore_rules import Ignores

_MAX_ENTRIES = 20_000
_MAX_FOUND = 20
_MAX_PEEK_BYTES = 256 * 1024
# Other people's code, whose keys are samples.
VENDORED = frozenset({".git", "node_modules", "site-packages", ".venv", "__pycache__"})
_SPLIT_BY_XARGS = re.compile(r"""[\s'"\\]""")


@frozen
class Tree:
    """Describes which files under a folder a recursive reader goes through."""

    root: Path
    shows_content: bool = True
    sees_hidden: bool = True
    obeys_ignores: bool = False
    follows_links: bool = False
    is_listed: bool = False  # `find` names a link to a folder, but does not enter it
    splits_names: bool | None = None  # None unless the names pass through xargs
    only: tuple[str, ...] = ()  # globs for the names of files
    left_out: tuple[str, ...] = ()
    pruned: tuple[str, ...] = ()  # globs for the names of folders
    needles: tuple[str, ...] = ()  # it shows nothing of a file that holds none of these


@frozen
class TreeScan:
    files: tuple[Path, ...]  # those of concern, and where links lead
    is_complete: bool
    has_odd_name: bool  # which xargs would take for an option, or for two names


def scan_tree(
    tree: Tree,
    workspace_root: Path,
    is_secret: Callable[[str], bool],
    is_ruled: Callable[[str], bool] | None,
) -> TreeScan:
    """Find the secret and ruled files in a tree, nearest first, and only so many.

    `is_ruled` is None where there are no rules.
    """
    if not os.path.isdir(tree.root):
        return TreeScan((tree.root,), is_complete=True, has_odd_name=False)
    in_git = any(os.path.lexists(f"{p}/.git") for p in (tree.root, *tree.root.parents))
    ignores = Ignores.above(tree.root, workspace_root) if tree.obeys_ignores and in_git else None
    waiting, seen = deque([(str(tree.root), ignores, False)]), {str(tree.root)}
    skips_vendored = is_ruled is None and tree.splits_names is None
    found: list[Path] = []
    budget, has_odd_name = _MAX_ENTRIES, False
    while waiting and budget > 0 and len(found) < _MAX_FOUND:
        folder, ignores, is_vendored = waiting.popleft()
        entries = _entries(folder)
        budget -= len(entries)
        ignores = ignores and ignores.entering(folder, {entry.name for entry in entries})
        for entry in entries:
            name, path = entry.name, entry.path
            is_folder = entry.is_dir(follow_symlinks=tree.follows_links and not tree.is_listed)
            # For `rg`, a rule such as `!.env` brings a hidden name back too.
            is_unseen = name.startswith(".") and not tree.sees_hidden
            if ignores:
                is_unseen = ignores.hides(path, name, is_folder, otherwise=is_unseen)
            if is_unseen or _is_skipped(tree, name, is_folder):
                continue
            has_odd_name |= _is_odd(tree, name)
            if entry.is_symlink():
                if not tree.follows_links:
                    continue
                path = os.path.realpath(path)
                if not Path(path).is_relative_to(workspace_root):
                    found.append(Path(path))
                    continue
            if is_folder:
                if path not in seen and not (name in VENDORED and skips_vendored):
                    seen.add(path)
                    waiting.append((path, ignores, is_vendored or name in VENDORED))
            elif (is_ruled and is_ruled(path)) or (
                tree.shows_content and not is_vendored and is_secret(path) and _shows(tree, path)
            ):
                found.append(Path(path))
    return TreeScan(tuple(found), not waiting, has_odd_name)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return []


def _is_odd(tree: Tree, name: str) -> bool:
    if tree.splits_names is None:
        return False
    return name.startswith("-") or (tree.splits_names and bool(_SPLIT_BY_XARGS.search(name)))


def _is_skipped(tree: Tree, name: str, is_folder: bool) -> bool:
    if is_folder:
        return any(fnmatchcase(name, glob) for glob in tree.pruned)
    if tree.only:
        return not any(fnmatchcase(name, glob) for glob in tree.only)
    return bool(tree.left_out) and any(fnmatchcase(name, glob) for glob in tree.left_out)


def _shows(tree: Tree, path: str) -> bool:
    """Tell whether the search could print a line of this file."""
    if tree.needles:
        with contextlib.suppress(OSError), open_regular(path) as file:
            data = file.read(_MAX_PEEK_BYTES).lower()
            is_plain = len(data) < _MAX_PEEK_BYTES and b"\0" not in data
            return not is_plain or any(needle.lower().encode() in data for needle in tree.needles)
    return True
