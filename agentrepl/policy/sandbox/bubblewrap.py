"""Runs commands under bubblewrap: they write in the workspace alone, and have no network."""

import contextlib
import os
import re
import select
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from errno import ENOTSUP
from pathlib import Path

from agentrepl.core.fs.workspace import Workspace, find_program
from agentrepl.policy.sandbox.mounts import Mounts
from agentrepl.policy.sandbox.placeholders import Placeholder

# No --new-session: a command has no terminal as it is, and setsid would hide it from Ctrl-C.
# No --die-with-parent: it would end `server &` as soon as the shell exits.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL")
# Bubblewrap keeps the descriptor open until the sandbox's last process has ended.
_LAUNCH = 'exec {fd}<>"$1" && exec "$2" --sync-fd "$fd" "${@:3}"'
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_PROBE_SECONDS = 10
_CLOSE_SECONDS = 0.5
_SCANNED_CHARS = 100_000
_SIGNS = (
    (r"^bwrap: ", "it could not start"),
    (
        r"\.(git|agentrepl|envrc)\b.{0,300}(read-only file system|resource busy)"
        r"|(read-only file system|resource busy).{0,300}\.(git|agentrepl|envrc)\b",
        "a write to a protected path",
    ),
    (r"read-only file system|\bEROFS\b", "a write outside the workspace"),
    (
        r"network is unreachable|temporary failure (in name resolution|resolving)"
        r"|could(n't| not) (resolve (host|proxy)|connect to server)|name or service not known"
        r"|\b(EAI_AGAIN|ENETUNREACH|ENOTFOUND|ECONNREFUSED|UnknownHostException)\b|dns error"
        r"|connection refused|failed to (connect to|establish a new connection)"
        r"|(cannot|failed to) connect to (the docker|bus)|connection to your authentication agent",
        "no network",
    ),
)


class Sandbox:
    """Confines one conversation's commands.

    It touches nothing until it is used, and any thread may use it.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._problem: str | None = None
        self._lock = threading.RLock()
        self._private: Path | None = None
        self._runs: list[_Run] = []

    def problem(self) -> str:
        """Say why there is no sandbox and what to do, or "" if it works. The first call blocks."""
        with self._lock:
            if self._problem is None:
                self._problem = self._probe()
            return self._problem

    def wrap(self, argv: Sequence[str], *, cwd: Path, hidden: Sequence[Path] = ()) -> list[str]:
        """Return what to start, once, in place of `argv`. Raises `OSError` if it cannot confine."""
        bwrap, bash = self._programs()
        with self._lock, contextlib.ExitStack() as held:

            def hold(path: Path) -> None:
                held.callback(Placeholder(path).release)

            private = self._private_folder()
            mounts = Mounts(self._workspace, private, hold).options(argv, hidden)
            run = _Run(private / os.urandom(8).hex(), held)
            self._runs = [*(other for other in self._runs if other.is_alive()), run]
        # With -p, this bash, which is not yet confined, takes no code from the environment.
        launcher = [bash, "--norc", "-pc", _LAUNCH, "sandbox", str(run.fifo), bwrap]
        return [*launcher, *_ISOLATION, *mounts, "--chdir", str(cwd), "--", *argv]

    def release(self, wrapped: Sequence[str]) -> None:
        """Free a command's placeholders, in case it never got as far as the sandbox.

        Call this when it has exited or will not start.
        """
        for run in self._runs:
            if str(run.fifo) in wrapped:
                run.nudge()

    def stopped(self, output: str) -> str:
        """Say what the sandbox seems to have stopped, going by a failed command's output."""
        end = output[-_SCANNED_CHARS:]
        return next((what for sign, what in _SIGNS if re.search(f"(?im){sign}", end)), "")

    def close(self) -> None:
        """Remove the sandbox's files, once the commands have ended. It blocks."""
        with self._lock:
            for run in self._runs:
                run.finish()
            if self._private is not None:
                _remove_tree(self._private)
            self._runs, self._private = [], None

    def _probe(self) -> str:
        if (system := sys.platform) != "linux":
            return f"there is no sandbox for {'macOS' if system == 'darwin' else system} yet"
        root = self._workspace.root
        try:
            _, bash = self._programs()  # not /bin/test, which NixOS lacks
            done = subprocess.run(
                self.wrap([bash, "--norc", "-c", "test -w ."], cwd=root),
                env={"PATH": os.defpath},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROBE_SECONDS,
            )
        except OSError as error:
            return str(error) if error.filename else error.strerror or str(error)
        except subprocess.TimeoutExpired:
            return "bubblewrap does not answer: check that bwrap runs"
        if done.returncode == 0:
            self._runs[-1].finish()
            return ""
        self.close()
        if said := done.stderr.decode(errors="replace").strip():
            return f"bubblewrap cannot run here ({said.splitlines()[-1][:200]}): {_advice()}"
        return "the sandbox cannot write in this workspace: start in a project that you own"

    def _programs(self) -> tuple[str, str]:
        return self._find("bwrap"), self._find("bash")

    def _find(self, name: str) -> str:
        if found := find_program(name, self._workspace):
            return found
        package = "bubblewrap" if name == "bwrap" else name
        raise OSError(ENOTSUP, f"no {name} is on PATH outside the workspace: install {package}")

    def _private_folder(self) -> Path:
        if self._private is None or not (self._private / "empty").exists():
            # Inside the workspace, a command could swap it for a link to anywhere.
            places = map(self._workspace.resolve, (tempfile.gettempdir(), "/tmp", "/var/tmp"))
            outside = next((place for place in places if not self._workspace.contains(place)), None)
            if outside is None:
                raise OSError(ENOTSUP, "no temp folder is outside the workspace: set TMPDIR")
            self._private = Path(tempfile.mkdtemp(prefix="agentrepl-sandbox-", dir=outside))
            (self._private / "tmp").mkdir()
            (self._private / "empty").touch()
        return self._private


class _Run(threading.Thread):
    """Lets go of a command's placeholders when its sandbox closes the FIFO."""

    def __init__(self, fifo: Path, held: contextlib.ExitStack) -> None:
        super().__init__(daemon=True)
        self.fifo = fifo
        os.mkfifo(fifo)
        self._fd = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
        self._held = held.pop_all()
        self.start()

    def run(self) -> None:
        with self._held:
            poll = select.poll()
            poll.register(self._fd, select.POLLHUP)  # comes once a writer has been and gone
            poll.poll()
            os.close(self._fd)
            self.fifo.unlink(missing_ok=True)

    def nudge(self) -> None:
        """Be that writer, in case the command never started. A sandbox that lives is one too."""
        with contextlib.suppress(OSError):
            os.close(os.open(self.fifo, os.O_WRONLY | os.O_NONBLOCK))

    def finish(self) -> None:
        self.nudge()
        self.join(_CLOSE_SECONDS)


def _advice() -> str:
    with contextlib.suppress(OSError):
        if APPARMOR_SWITCH.read_bytes().strip() == b"1":
            return "AppArmor restricts user namespaces, so load its profile bwrap-userns-restrict"
    return "check that this system or container allows user namespaces"


def _remove_tree(top: Path) -> None:
    """Remove a folder even if it holds read-only ones, as Go's module cache does."""
    for folder, names, _ in os.walk(top):
        for path in (Path(folder, name) for name in names):
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(top, ignore_errors=True)
