"""Sets a command up to run over a throw-away overlay of the workspace.

A launcher enters a user namespace of its own, mounts a file system in memory, and lays an overlay
from there over the workspace. Bubblewrap then confines the command inside that. We hold the file
system in memory by a descriptor, so it can be read once the command has ended, and is gone when
that is closed, even by a crash.
"""

import contextlib
import inspect
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from errno import ENOTSUP
from functools import cache
from pathlib import Path

from agentrepl.core.fs.nameless import nameless_file
from agentrepl.core.fs.workspace import Workspace, real_path
from agentrepl.core.humanize import size
from agentrepl.policy.preview import supervisor
from agentrepl.policy.preview.syscalls import seccomp_filter
from agentrepl.policy.sandbox.host import (
    TEMP_FOLDERS,
    new_temp_folder,
    remove_tree,
    require_linux,
    require_program,
)
from agentrepl.policy.sandbox.mounts import Mounts

MAX_BYTES = 512 * 1024 * 1024
MAX_FILES = 100_000
MAX_MEMORY_BYTES = 4 * 1024**3  # or half of the machine's
MAX_PROCESSES = 2000  # threads included
OPAQUE = "user.overlay.opaque"  # marks a folder that hides the workspace's own of that name
_START_SECONDS = 10
_PROGRAMS = ("bwrap", "unshare", "mount", "bash", "mkdir")
_BINDS = ("--bind", "--ro-bind", "--ro-bind-try")
_ISOLATION = (
    "--unshare-all",
    "--unshare-user",
    "--cap-drop",
    "ALL",
    "--die-with-parent",
    "--as-pid-1",
)

# It is not yet confined. Paths go to `mount` as `.` and as a descriptor, which need no escaping.
# Without xino, files and folders would be on different devices, which misleads `du -x`.
_LAUNCH = """
set -e
mount=$1 mkdir=$2 scratch=$3 limits=$4 mode=$5 line=$6
shift 6
while [ "$1" != -- ]; do
  "$mount" -n -t tmpfs -o ro preview "$scratch"
  exec {fd}<"$1" {empty}<"$scratch"
  "$mount" -n -t overlay -o "userxattr,lowerdir=/proc/self/fd/$fd:/proc/self/fd/$empty" preview "$1"
  exec {fd}<&- {empty}<&-
  shift
done
"$mount" -n -t tmpfs -o "$limits,mode=700" preview "$scratch"
"$mkdir" -m "$mode" "$scratch"/{upper,work,tmp,shm}
: >"$scratch/empty"
echo >&"$line"
read -r <&"$line"
exec {fd}<"$scratch"
layers="lowerdir=.,upperdir=/proc/self/fd/$fd/upper,workdir=/proc/self/fd/$fd/work"
"$mount" -n -t overlay -o "userxattr,xino=on,$layers" preview .
exec {fd}<&-
exec "${@:2}"
"""
# It is confined.
_RUN = """
preamble=$1 command=$2
. "/dev/fd/$preamble"; exec {preamble}<&- "$BASH" --norc -c "$command" bash
"""
_NOT_OWNED = "it cannot write in this workspace: start in a project that you own"
_TRIAL = "test -w ."


class Overlay:
    """Holds what one preview needs. Every method blocks, and the owner must `close` it.

    Start `argv` in the workspace's root with `fds`, then call `attach`. Raises `OSError`. The
    command can rename the folders among `movable`, and no other that it has not made itself.
    """

    def __init__(
        self,
        workspace: Workspace,
        command: str,
        *,
        cwd: Path,
        preamble: str = "",
        hidden: Sequence[Path] = (),
        movable: Sequence[Path] = (),
    ) -> None:
        require_linux("preview")
        bwrap, unshare, mount, bash, mkdir = (require_program(x, workspace) for x in _PROGRAMS)
        with contextlib.ExitStack() as held:
            self._scratch = scratch = new_temp_folder("preview", workspace)
            held.callback(remove_tree, scratch)  # only the launcher sees anything mounted on it
            self._channel, self._their_channel = map(held.enter_context, socket.socketpair())
            files = map(nameless_file, (seccomp_filter(), os.fsencode(preamble)))
            rules, script = (held.enter_context(file).fileno() for file in files)
            self.fds = line, _, _ = self._their_channel.fileno(), rules, script
            mode = f"{workspace.root.stat().st_mode & 0o7777:o}"
            limits = f"size={MAX_BYTES},nr_inodes={MAX_FILES}"
            mounts = list(_mounts(workspace, scratch, command, hidden))
            ram_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            self._memory_bytes = min(MAX_MEMORY_BYTES, ram_bytes // 2)
            writable = (str(workspace.root), *TEMP_FOLDERS, str(scratch / "tmp"), "/dev", "/proc")
            self.argv = [
                *(unshare, "--user", "--map-root-user", "--mount"),
                # With -p, bash takes no code from the environment.
                *(bash, "--norc", "-pc", _LAUNCH, "preview"),
                *(mount, mkdir, str(scratch), limits, mode, str(line)),
                *(*_shown_in_temp(mounts, workspace), "--"),
                *(bwrap, *_ISOLATION, "--uid", str(os.getuid()), "--gid", str(os.getgid())),
                *mounts,
                *("--bind", str(scratch / "shm"), "/dev/shm", "--remount-ro", "/dev"),
                *("--seccomp", str(rules), "--chdir", str(cwd), "--"),
                *(_interpreter(), "-ISc", _supervisor_source(), str(line)),
                *(str(self._memory_bytes), str(MAX_PROCESSES), *writable, "--"),
                *(bash, "--norc", "-pc", _RUN, "preview", str(script), command),
            ]
            self._held = held.pop_all()
        self._root = workspace.root
        self._movable = [
            path
            for path in sorted(movable)
            if self._root in path.parents and not any(each.is_relative_to(path) for each in hidden)
        ]
        self._memory: int | None = None
        self._report = b""
        self.began_ns = time.time_ns()

    def attach(self, pid: int) -> bool:
        """Take hold of the overlay and let the command begin. Return False if the launch failed."""
        self._their_channel.close()
        self._channel.settimeout(_START_SECONDS)
        if not self._channel.recv(1):
            return False
        self._memory = os.open(f"/proc/{pid}/root{self._scratch}", os.O_RDONLY | os.O_DIRECTORY)
        self._held.callback(os.close, self._memory)
        for folder in self._movable:
            _copy_up(folder.relative_to(self._root), self._root, Path(self.upper))
        self._channel.sendall(b"\n")
        return True

    @property
    def upper(self) -> str:
        """Return the path of the folder that holds all that the command changed."""
        return f"/proc/self/fd/{self._memory}/upper"

    def is_full(self) -> bool:
        room = os.statvfs(self.upper)
        return room.f_bavail == 0 or room.f_favail == 0

    def has_ended(self) -> bool:
        """Tell whether the command ended or met a limit. Ask once, after the launcher's exit."""
        self._channel.setblocking(False)
        with contextlib.suppress(OSError):
            self._report = self._channel.recv(65536)
        return bool(self._report)

    def passed_limit(self) -> str:
        """Name the limit at which a command that `has_ended` was stopped, if any."""
        return {
            supervisor.TOO_MUCH_MEMORY: f"{size(self._memory_bytes)} of memory",
            supervisor.TOO_MANY_PROCESSES: f"{MAX_PROCESSES:,} processes and threads",
        }.get(self._report, "")

    def wanted_network(self) -> bool:
        """Tell whether a command that `has_ended` sent anything that found no receiver."""
        rows = [row.split() for row in self._report.splitlines()]
        counts = {
            names[0] + name: count
            for names, values in zip(rows[::2], rows[1::2], strict=False)
            for name, count in zip(names, values, strict=False)
        }
        signs = (b"Ip:OutNoRoutes", b"Udp:NoPorts", b"Tcp:AttemptFails")
        return any(counts.get(sign, b"0") != b"0" for sign in signs)

    def close(self) -> None:
        self._held.close()


def problem(workspace: Workspace) -> str:
    """Try a preview, and say why it cannot work here and what to do, or "" if it can. It blocks."""
    try:
        if workspace.root.stat().st_uid != os.getuid():  # the namespace knows no other user
            return _NOT_OWNED
        with contextlib.closing(Overlay(workspace, _TRIAL, cwd=workspace.root)) as overlay:
            return _try(overlay, workspace)
    except OSError as error:
        return str(error) if error.filename else error.strerror or str(error)
    except subprocess.TimeoutExpired:
        return "bubblewrap does not answer: check that bwrap runs"


def _try(overlay: Overlay, workspace: Workspace) -> str:
    with subprocess.Popen(
        overlay.argv,
        cwd=workspace.root,
        env={"PATH": os.defpath, "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        pass_fds=overlay.fds,
        start_new_session=True,
    ) as trial:
        try:
            overlay.attach(trial.pid)
            said = trial.communicate(timeout=_START_SECONDS)[1].decode(errors="replace").strip()
        finally:
            trial.kill()
    if trial.returncode:
        return _explained(said.partition("\n")[0][:200])
    try:  # without these, the overlay cannot record that a folder was replaced
        os.setxattr(overlay.upper, "user.trial", b"")
    except OSError:
        return "this kernel cannot keep an overlay in memory: it takes Linux 6.6 or later"
    return ""


def _explained(said: str) -> str:
    if not said:
        return _NOT_OWNED
    if said == supervisor.NO_LANDLOCK:
        return (
            "it takes Landlock: add that to the kernel's lsm= option, or allow it in the container"
        )
    if re.match(r"mount: .*(wrong fs type|unknown filesystem|nvalid argument)", said):
        return (
            f"no overlay can be laid over this workspace ({said}): it takes Linux 6.6 or later, "
            "and a workspace with nothing mounted inside it"
        )
    return f"it cannot start ({said}): check that this system or container allows user namespaces"


def _mounts(
    workspace: Workspace, scratch: Path, command: str, hidden: Sequence[Path]
) -> Iterator[str]:
    """Yield the sandbox's mounts, without those that protect parts of the workspace.

    Under the overlay nothing needs protecting, and `git reset --hard` is worth a preview. Whatever
    else the sandbox may let a command write is read-only here.
    """
    options = Mounts(workspace, scratch, lambda _: None, shown=[Path(sys.base_prefix)]).options(
        [command], hidden
    )
    throw_away, at = (str(workspace.root), str(scratch / "tmp")), 0
    while at < len(options):
        option, *paths = options[at : at + 3]
        is_in_place = option in _BINDS and paths[0] == paths[1]
        if is_in_place and workspace.root in Path(paths[0]).parents:
            at += 3
        else:
            # With no placeholder, a protected path in an added folder may be missing.
            is_lasting = (option == "--bind" or is_in_place) and paths[0] not in throw_away
            yield "--ro-bind-try" if is_lasting else option
            at += 1


def _shown_in_temp(mounts: Sequence[str], workspace: Workspace) -> list[str]:
    """Return the outermost real folders that show within the preview's own temp folders.

    Landlock cannot tell these from the rest. An overlay over each has named pipes of its own.
    """
    triples = zip(mounts, mounts[1:], mounts[2:], strict=False)
    bound = {Path(a) for option, a, b in triples if option == "--ro-bind-try" and a == b}
    temps = set(map(workspace.resolve, TEMP_FOLDERS))
    shown = {path for path in bound if path.is_dir() and not temps.isdisjoint(path.parents)}
    return sorted(str(path) for path in shown if shown.isdisjoint(path.parents))


def _copy_up(name: Path, lower: Path, upper: Path) -> None:
    """Copy a folder to the upper layer before the mount, in place of the workspace's own.

    Only such a folder can be renamed: the kernel allows `redirect_dir` to no user namespace. One
    that cannot be copied whole stays as it is.
    """
    # A link that was made since the command was judged could lead the copy out of the layer.
    if real_path(lower / name) != lower / name:
        return
    if not (lower / name).is_dir() or (upper / name).exists():
        return
    try:
        shutil.copytree(lower / name, upper / name, symlinks=True, copy_function=_copy_file)
        os.setxattr(upper / name, OPAQUE, b"y")
    except OSError:
        remove_tree(upper / name)
    for parent in name.parents[:-1]:
        with contextlib.suppress(FileNotFoundError):
            shutil.copystat(lower / parent, upper / parent)


def _copy_file(source: str, target: str) -> None:
    if not os.path.isfile(source):  # a device could be read for ever
        raise OSError(ENOTSUP, "not a regular file")
    shutil.copy2(source, target)


@cache
def _supervisor_source() -> str:
    """Return the supervisor's code as first read, even if an upgrade has since replaced it."""
    return inspect.getsource(supervisor)


def _interpreter() -> str:
    """Return our Python, outside any virtual environment, which the preview may not see."""
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))
