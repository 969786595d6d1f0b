"""Works out which of a worktree's git-ignored files may be somebody's work. All of it blocks.

No merge carries these files, and nothing says who wrote one. So a file counts as work unless it is
a cache or a build's product, the main checkout has the same, or an installer was writing its folder
of packages when it last changed.
"""

import filecmp
import os
import stat
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from agentrepl.agent.worktrees.git import Checkout
from agentrepl.core.fs.worktrees import Install, Worktree
from agentrepl.undo.coverage import is_cache, is_made_by_tools, is_python_environment

# What installers write last, by the folder that they fill. Without any, all in it counts as work.
_END_MARKS = {
    "node_modules": (
        *(".package-lock.json", ".modules.yaml", ".pnpm-workspace-state*.json"),
        *(".yarn-integrity", ".yarn-state.yml", ".bin"),
    ),
    "vendor": ("autoload.php", "composer/*.php", "modules.txt"),
    "Pods": ("Manifest.lock",),
    "bower_components": ("*/.bower.json",),
    "jspm_packages": (),
}
_PYTHON_END_MARKS = (
    *("lib/*/site-packages/*.dist-info/RECORD", "bin/[Aa]ctivate.*"),
    *("pyvenv.cfg", "conda-meta/history"),
)
_TICK_NS = 10_000_000  # of the clock by which files are stamped


def find_installs(top: Path, since_ns: int, until_ns: int) -> list[Install]:
    """Return the installs of a command that ran between these times.

    A mark from after its end is a later command's, and the user may have made an edit in between.
    """
    installs, since_ns = [], since_ns - _TICK_NS
    for folder in {_package_folder(top, entry) for entry in _ignored(top)} - {""}:
        times = (mark.lstat().st_mtime_ns for mark in _end_marks(top, folder))
        last_ns = max((time for time in times if time <= until_ns + _TICK_NS), default=0)
        if last_ns >= since_ns:
            installs.append(Install(folder, since_ns, last_ns + _TICK_NS))
    return installs


def possible_work(worktree: Worktree) -> Iterator[tuple[str, bool]]:
    """Yield each ignored file that may be work, and whether it has changed since the set-up."""
    top = worktree.path
    for entry in _ignored(top):
        packages = _package_folder(top, entry)
        if not packages and _is_disposable(top, entry):
            continue
        spans = [(0, worktree.made_ns)]
        spans += ((i.start_ns, i.end_ns) for i in worktree.installs if i.folder == packages)
        for name in files_in(top, entry):
            status = os.lstat(f"{top}/{name}")
            is_installed = packages and _was_written_in(spans, status)
            if is_installed or is_cache(name) or _is_copy(top / name, worktree.main / name):
                continue
            if not (packages and _is_tools_own(top, name, packages, status)):
                yield name, status.st_ctime_ns > worktree.ready_ns


def files_in(top: Path, name: str) -> Iterator[str]:
    """Yield a file's name or, if it ends in a slash, those of all that is no folder beneath it."""
    if not name.endswith("/"):
        yield name
    elif os.path.isdir(top / name):
        with os.scandir(top / name) as entries:
            names = [each.name + "/" * each.is_dir(follow_symlinks=False) for each in entries]
        for each in names:
            yield from files_in(top, name + each)


def _end_marks(top: Path, folder: str) -> Iterator[Path]:
    path = PurePosixPath(folder)
    # An install at the root of a monorepo fills each member's folder too.
    for parent in path.parents if path.name == "node_modules" else [path.parent]:
        for pattern in _END_MARKS.get(path.name, _PYTHON_END_MARKS):
            yield from (top / parent / path.name).glob(pattern)


def _ignored(top: Path) -> Iterator[str]:
    """Yield what git ignores, and the environments that direnv keeps among its caches."""
    for entry in Checkout(top).ignored():
        yield entry
        if PurePosixPath(entry).name == ".direnv":
            marks = (top / entry).glob("*/pyvenv.cfg")
            yield from (f"{entry}{mark.parent.name}/" for mark in marks)


def _folders_down_to(entry: str) -> Iterator[str]:
    parts = entry.split("/")
    return ("/".join(parts[:count]) for count in range(1, len(parts)))


def _package_folder(top: Path, entry: str) -> str:
    """Return the folder of installed packages that an entry is or lies in, or nothing."""
    for folder in _folders_down_to(entry):
        if os.path.basename(folder) in _END_MARKS or is_python_environment(f"{top}/{folder}"):
            return folder
    return ""


def _is_disposable(top: Path, entry: str) -> bool:
    return is_made_by_tools(str(top / entry), entry.endswith("/"))


def _is_tools_own(top: Path, name: str, packages: str, status: os.stat_result) -> bool:
    """Say whether a file among packages is a link, an empty lock, or in a cache such as `.vite`."""
    if stat.S_ISLNK(status.st_mode) or not status.st_size:
        return True
    first, slash, _ = name.removeprefix(f"{packages}/").partition("/")
    is_hidden_folder = bool(slash) and first.startswith(".")
    return is_hidden_folder and _is_disposable(top, f"{packages}/{first}/")


def _was_written_in(spans: list[tuple[int, int]], status: os.stat_result) -> bool:
    # uv and pnpm link files to a store, and each link elsewhere changes the file's ctime.
    times = [status.st_mtime_ns, status.st_ctime_ns][: 1 if status.st_nlink > 1 else 2]
    return all(any(start <= time <= end for start, end in spans) for time in times)


def _is_copy(path: Path, twin: Path) -> bool:
    try:
        if stat.S_ISLNK(path.lstat().st_mode):
            return os.readlink(path) == os.readlink(twin)
        # A link in the main checkout may lead to this very file.
        return twin.resolve() != path and filecmp.cmp(path, twin, shallow=False)
    except (OSError, RuntimeError):
        return False
