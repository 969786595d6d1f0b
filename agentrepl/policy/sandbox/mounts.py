"""Works out what a sandboxed command sees of the file system, as bubblewrap's options."""

import contextlib
import os
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from errno import EROFS
from itertools import chain
from pathlib import Path

from agentrepl.core.fs.folders import data_folder, output_names_in, outputs_folder, state_folder
from agentrepl.core.fs.workspace import Workspace, real_path
from agentrepl.policy.paths import PROTECTED_NAMES, home_secrets, protected_paths
from agentrepl.policy.sandbox.host import (
    TEMP_FOLDERS,
)
from agentrepl.policy.sandbox.placeholders import needs_placeholder
from agentrepl.policy.sandbox.repository import GitFolders, would_record

_SEARCHED_ENTRIES = 2000  # for nested repositories: a few milliseconds for each command
_SEARCHED_DEPTH = 3
# All of it, since a missing settings file in there can have no placeholder that git ignores.
_CLAUDE_FOLDER = ".claude"


class Mounts:
    """Builds the mounts for one command. `private` holds the folder `tmp` and the file `empty`.

    `hold` keeps a placeholder at a path for as long as the command runs. The `shown` folders can be
    read even where they lie in a temp folder.
    """

    def __init__(
        self,
        workspace: Workspace,
        private: Path,
        hold: Callable[[Path], None],
        shown: Sequence[Path] = (),
    ) -> None:
        self._shown = [*map(real_path, shown)]
        self._workspace = workspace
        self._private = private
        self._hold = hold
        self._temps = [real_path(name) for name in TEMP_FOLDERS if os.path.isdir(name)]
        self._replaced = [*self._temps, Path("/run"), Path("/dev")]
        self._kept: list[Path] = []  # what shows through a replaced folder
        self._blanks: list[Path] = []  # writable until everything is mounted
        self._placeholders: list[Path] = []
        self._options: list[str | Path] = []

    def options(
        self, argv: Sequence[str], hidden: Sequence[Path] = (), repository: Path | None = None
    ) -> list[str]:
        """Return the options for a command that finds the `hidden` files and folders empty.

        It may write in the `.git` of `repository`, unless git would record something hidden.
        A later mount covers an earlier one, so the strictest come last.
        """
        root = self._workspace.root
        git, folders = GitFolders.of(repository or root), sorted(self._workspace.folders)
        is_repository = (git.common / "objects").is_dir()
        of_git = (repository or git.common, git.common) if is_repository else ()
        beyond = (path for path in of_git if not self._workspace.contains(path))
        self._lay_out(real_path(Path.home()), *_saved_outputs(argv), *beyond, *self._shown)

        private = (*home_secrets(), real_path(data_folder()), real_path(state_folder()))
        secrets = [p for p in private if os.path.exists(p) and not root.is_relative_to(p)]
        protected = list(self._protected(git))
        secrets += filter(os.path.exists, hidden)
        # A mount point cannot be renamed, but a plain folder above it can.
        above = {folder for path in (*protected, *secrets) for folder in path.parents}
        for folder in sorted(above):
            if self._workspace.contains(folder.parent):
                self._options += ["--bind", folder, folder]
        for path in protected:
            self._options += ["--ro-bind", path, path]
        for path in chain.from_iterable(map(_nested, folders)):
            self._options += ["--ro-bind-try", path, path]
        unreal = chain(secrets, filter(Path.is_file, self._placeholders))
        if repository and not would_record(repository, unreal, self._workspace):
            self._open_repository(git)
        covered = set(secrets)
        for path in filter(self._is_visible, sorted({*secrets, *_sockets()})):
            if covered.isdisjoint(path.parents):
                self._hide(path)
        for path in _kept_outputs(argv):
            self._keep("--ro-bind", path)
        for path in self._blanks:
            self._options += ["--remount-ro", path]
        return [*map(str, self._options), "--setenv", "TMPDIR", "/tmp", *_path_option()]

    def _lay_out(self, *shown: Path) -> None:
        """Mount the system read-only, with /tmp replaced but for `shown`, and the workspace."""
        self._options += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
        if os.path.isdir("/run"):
            self._blank(Path("/run"))
        for temp in self._temps:
            self._options += ["--bind", self._private / "tmp", temp]
        for path in shown:
            if path.is_dir() and path not in self._replaced and not self._is_visible(path):
                self._keep("--ro-bind", path)
        self._keep("--bind", self._private / "tmp")  # by the name that the file tools give it
        for folder in sorted(self._workspace.folders):  # an added one may hold the root
            self._keep("--bind", folder)

    def _open_repository(self, git: GitFolders) -> None:
        for folder in filter(Path.is_dir, self._placeholders):
            # `git stash -u` fails at an empty folder that it cannot remove.
            self._options += ["--ro-bind", self._private / "ignored", folder]
        options = dict.fromkeys((git.common, git.own), "--bind")
        for path in map(real_path, git.guarded):
            if needs_placeholder(path):
                self._hold(path)
            options[path] = "--ro-bind"
        for path in sorted(options):
            self._options += [options[path], path, path]

    def _keep(self, option: str, path: Path) -> None:
        for temp in self._temps:
            if temp in path.parents:
                # The way to it must not lie in the temp folder, where a command could leave links.
                top = temp / path.relative_to(temp).parts[0]
                if (planted := self._private / "tmp" / top.name).is_symlink():
                    planted.unlink()
                if top != path and top not in (*self._blanks, *self._kept):
                    self._blank(top)
        self._options += [option, path, path]
        self._kept.append(path)

    def _blank(self, folder: Path) -> None:
        self._options += ["--tmpfs", folder]
        self._blanks.append(folder)

    def _hide(self, path: Path) -> None:
        if path.is_dir():
            self._blank(path)
        else:
            self._options += ["--ro-bind", self._private / "empty", path]

    def _is_visible(self, path: Path) -> bool:
        is_replaced = any(map(path.is_relative_to, self._replaced))
        return not is_replaced or any(map(path.is_relative_to, self._kept))

    def _protected(self, git: GitFolders) -> Iterator[Path]:
        claude = (real_path(folder / _CLAUDE_FOLDER) for folder in self._workspace.folders)
        for path in dict.fromkeys((*protected_paths(self._workspace), *claude, git.common)):
            if within := [each for each in self._workspace.folders if each.is_relative_to(path)]:
                yield from within
            elif folder := self._workspace.folder_of(path):
                yield from self._cover(path, folder)

    def _cover(self, path: Path, step: Path) -> Iterator[Path]:
        """Yield the path, or the first step from `step` towards it that is missing or is a file."""
        for part in path.relative_to(step).parts:
            step /= part
            if needs_placeholder(step):
                try:
                    self._hold(step)
                    self._placeholders.append(step)
                except OSError as error:
                    is_theirs = step.parent.stat().st_uid != os.getuid()
                    if error.errno == EROFS or (is_theirs and not os.access(step.parent, os.W_OK)):
                        return  # nor can the command make it
                    raise
                break
            if not step.is_dir():
                break
        yield step


def _saved_outputs(argv: Sequence[str]) -> set[Path]:
    """Find the output folders that a command names. It cannot guess another conversation's."""
    temp = real_path(tempfile.gettempdir())
    names = re.findall(re.escape(f"{temp}/") + r"(agentrepl-\w{8})\b", " ".join(argv))
    return {temp / name for name in names if not (temp / name).is_symlink()}


def _kept_outputs(argv: Sequence[str]) -> list[Path]:
    """Find the outputs of stored conversations that a command names. Their folder is hidden."""
    paths = (
        outputs_folder() / name for name in sorted(output_names_in(os.fsencode(" ".join(argv))))
    )
    return [path for path in paths if path.is_file() and not path.is_symlink()]


def _nested(root: Path) -> Iterator[Path]:
    """Yield the protected entries of nearby subfolders, such as a nested repository's `.git`."""
    folders, left = deque([(str(root), 0)]), _SEARCHED_ENTRIES
    while folders and left > 0:
        folder, depth = folders.popleft()
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for _, entry in zip(range(left), entries, strict=False):
                left -= 1
                if entry.name in (*PROTECTED_NAMES, _CLAUDE_FOLDER):
                    if depth and not entry.is_symlink():
                        yield Path(entry.path)
                elif depth < _SEARCHED_DEPTH and _may_hold_projects(entry):
                    folders.append((entry.path, depth + 1))


def _may_hold_projects(entry: os.DirEntry[str]) -> bool:
    is_skipped = entry.name.startswith(".") or entry.name in ("node_modules", "__pycache__")
    return not is_skipped and entry.is_dir(follow_symlinks=False)


def _sockets() -> Iterator[Path]:
    """Yield the Unix sockets to cover, since a read-only mount does not stop a connection."""
    rows = (row.split(None, 7) for row in Path("/proc/net/unix").read_bytes().splitlines())
    names = {os.fsdecode(row[7]) for row in rows if len(row) == 8}
    for name in filter(os.path.isabs, {*names, os.environ.get("SSH_AUTH_SOCK", "")}):
        with contextlib.suppress(OSError):
            if Path(name).is_socket():
                yield real_path(name)


def _path_option() -> list[str]:
    """Set PATH with its links under /run resolved. NixOS and fnm put some there."""
    folders = [os.path.realpath(f) if f.startswith("/run/") else f for f in os.get_exec_path()]
    return ["--setenv", "PATH", os.pathsep.join(folders)]
