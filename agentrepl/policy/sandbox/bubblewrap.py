"""Runs commands under bubblewrap: they write in the workspace alone, and reach no host."""

import contextlib
import os
import re
import select
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path

from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.sandbox.host import (
    TEMP_FOLDERS,
    new_temp_folder,
    remove_tree,
    require_linux,
    require_program,
)
from agentrepl.policy.sandbox.mounts import Mounts
from agentrepl.policy.sandbox.namespace import NetworkNamespace
from agentrepl.policy.sandbox.placeholders import Placeholder

# No --new-session: a command has no terminal as it is, and setsid would hide it from Ctrl-C.
# No --die-with-parent: it would end `server &` as soon as the shell exits.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL")
# Bubblewrap keeps the descriptor open until the sandbox's last process has ended.
_SYNC_FD = 9
_LAUNCH = f'exec {_SYNC_FD}<>"$1" && exec "${{@:2}}"'
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_PROBE_SECONDS = 10
_CLOSE_SECONDS = 0.5
_SCANNED_CHARS = 100_000
_PROTECTED = r"\.(git|agentrepl|claude|envrc)\b"
PROTECTED_WRITE, OUTSIDE_WRITE = "a write to a protected path", "a write outside the workspace"
_SIGNS = (
    (r"^(bwrap|nsenter): ", "it could not start"),
    (
        rf"{_PROTECTED}.{{0,300}}(read-only file system|resource busy)"
        rf"|(read-only file system|resource busy).{{0,300}}{_PROTECTED}",
        PROTECTED_WRITE,
    ),
    (r"read-only file system|\bEROFS\b", OUTSIDE_WRITE),
    (
        r"network is unreachable|temporary failure (in name resolution|resolving)"
        r"|could(n't| not) resolve host|name or service not known"
        r"|\b(EAI_AGAIN|ENETUNREACH|ENOTFOUND|UnknownHostException)\b|dns error"
        r"|(cannot|failed to) connect to (the docker|bus)|sandbox can only pass through",
        "no direct network",
    ),
    (
        r"connection to your authentication agent|failed to sign the data|load public key"
        r"|could not read username",
        "your keys are hidden",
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
        self._network: NetworkNamespace | None = None
        self._found: dict[str, str] = {}  # searching PATH takes milliseconds
        self._runs: list[_RunWatcher] = []

    def problem(self) -> str:
        """Say why there is no sandbox and what to do, or "" if it works. The first call blocks."""
        with self._lock:
            if self._problem is None:
                self._problem = self._probe()
            return self._problem

    def network(self) -> NetworkNamespace:
        """Return the network that the commands share. It blocks, and raises `OSError`."""
        with self._lock:
            if self._network is None:
                self._network = NetworkNamespace(self._find("bwrap"), self._find("nsenter"))
            return self._network

    def wrap(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        hidden: Sequence[Path] = (),
        repository: Path | None = None,
        proxy: Mapping[str, str] | None = None,
    ) -> list[str]:
        """Return what to start, once, in place of `argv`. Raises `OSError` if it cannot confine.

        With the variables of a `proxy` it joins the shared network. Without, it has one to itself.
        """
        bwrap, bash = self._programs()
        with self._lock, contextlib.ExitStack() as held:

            def hold(path: Path) -> None:
                held.callback(Placeholder(path).release)

            private = self._private_folder()
            mounts = Mounts(self._workspace, private, hold).options(argv, hidden, repository)
            run = _RunWatcher(private / os.urandom(8).hex(), held)
            self._runs = [*(other for other in self._runs if other.is_alive()), run]
        # With -p, this bash, which is not yet confined, takes no code from the environment.
        launcher = [bash, "--norc", "-pc", _LAUNCH, "sandbox", str(run.fifo)]
        entry: Sequence[str] = ()
        options = list(_ISOLATION)
        if proxy is not None:
            settings = (word for pair in proxy.items() for word in ("--setenv", *pair))
            entry, options = self.network().entry, [*options, "--share-net", *settings]
        options += [*mounts, "--chdir", str(cwd)]
        return [*launcher, *entry, bwrap, "--sync-fd", str(_SYNC_FD), *options, "--", *argv]

    def ending(self, wrapped: Sequence[str]) -> Future[None]:
        """Return a future that is done once the last process of a wrapped command has ended."""
        over: Future[None] = Future()
        over.set_result(None)
        return next((run.ending for run in self._runs if str(run.fifo) in wrapped), over)

    def is_temporary(self, path: Path) -> bool:
        """Tell whether a resolved path lies in the folder that commands have as /tmp."""
        private = self._private
        return private is not None and path.is_relative_to(private / "tmp")

    def is_writable(self, path: Path) -> bool:
        """Tell whether a resolved path lies where a command may write, unless it is protected."""
        if self._workspace.contains(path) or self.is_temporary(path):
            return True
        is_mapped = any(map(path.is_relative_to, (*TEMP_FOLDERS, "/dev", "/proc")))
        return is_mapped and not path.is_relative_to(self._workspace.resolve("~"))

    def locate(self, name: str) -> str:
        """Return where a path under /tmp really is for a command. Any other stays as it is.

        So does one that only the real /tmp has, or has the folder of: the user may have named it.
        """
        private, place = self._private, re.fullmatch(r"/(?:var/)?tmp(/.*)?", name, re.DOTALL)
        if not (private and place) or ".." in Path(name).parts:
            return name
        if self._workspace.contains(self._workspace.resolve(name)):
            return name
        ours, theirs = Path(f"{private}/tmp{place[1] or ''}"), Path(name)
        while not os.path.lexists(ours) and not os.path.lexists(theirs):
            ours, theirs = ours.parent, theirs.parent
        # Bubblewrap leaves an empty folder where it mounts something of the real /tmp.
        is_mount_point = ours.parent == private / "tmp" and _is_empty(ours) and theirs.is_dir()
        is_ours = os.path.lexists(ours) and not is_mount_point
        return f"{private}/tmp{place[1] or ''}" if is_ours else name

    def release(self, wrapped: Sequence[str]) -> None:
        """Free a command's placeholders, in case it never got as far as the sandbox.

        Call this when it has exited or will not start.
        """
        for run in self._runs:
            if str(run.fifo) in wrapped:
                run.nudge()

    def stopped(self, output: str) -> str:
        """Say what the sandbox seems to have stopped, going by a command's output."""
        end = output[-_SCANNED_CHARS:]
        return next((what for sign, what in _SIGNS if re.search(f"(?im){sign}", end)), "")

    def close(self) -> None:
        """Remove the sandbox's files, once the commands have ended. It blocks."""
        with self._lock:
            for run in self._runs:
                run.finish()
            if self._private is not None:
                remove_tree(self._private)
            if self._network is not None:
                self._network.close()
            self._runs, self._private, self._network = [], None, None

    def _probe(self) -> str:
        try:
            require_linux("sandbox")
            _, bash = self._programs()  # not /bin/test, which NixOS lacks
            trial = [bash, "--norc", "-c", "test -w ."]
            done = self._try(trial, proxy=None)
            if done.returncode == 0:  # apart, since bubblewrap's own words are the better advice
                done = self._try(trial, proxy={})
        except OSError as error:
            self.close()
            return str(error) if error.filename else error.strerror or str(error)
        except subprocess.TimeoutExpired:
            return "bubblewrap does not answer: check that bwrap runs"
        if done.returncode == 0:
            return ""
        self.close()
        if said := done.stderr.decode(errors="replace").strip():
            return f"bubblewrap cannot run here ({said.splitlines()[-1][:200]}): {_advice()}"
        return "the sandbox cannot write in this workspace: start in a project that you own"

    def _try(
        self, argv: Sequence[str], proxy: Mapping[str, str] | None
    ) -> "subprocess.CompletedProcess[bytes]":
        done = subprocess.run(
            self.wrap(argv, cwd=self._workspace.root, proxy=proxy),
            env={"PATH": os.defpath},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
        )
        self._runs[-1].finish()
        return done

    def _programs(self) -> tuple[str, str]:
        return self._find("bwrap"), self._find("bash")

    def _find(self, name: str) -> str:
        if name not in self._found:
            self._found[name] = require_program(name, self._workspace)
        return self._found[name]

    def _private_folder(self) -> Path:
        if self._private is None or not (self._private / "empty").exists():
            self._private = new_temp_folder("sandbox", self._workspace)
            (self._private / "tmp").mkdir()
            (self._private / "ignored").mkdir()
            (self._private / "ignored/.gitignore").write_text("*\n")
            (self._private / "empty").touch()
        return self._private


def sandbox_works() -> bool:
    """Tell whether this machine has a sandbox, by a trial that touches no project. It blocks."""
    try:
        with tempfile.TemporaryDirectory(prefix="agentrepl-trial-") as folder:
            sandbox = Sandbox(Workspace(Path(folder)))
            with contextlib.closing(sandbox):
                return not sandbox.problem()
    except OSError:
        return False


class _RunWatcher(threading.Thread):
    """Lets go of a command's placeholders when its sandbox closes the FIFO."""

    def __init__(self, fifo: Path, held: contextlib.ExitStack) -> None:
        super().__init__(daemon=True)
        self.fifo = fifo
        self.ending: Future[None] = Future()
        self.ending.set_running_or_notify_cancel()  # so that no waiter can cancel it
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
        self.ending.set_result(None)

    def nudge(self) -> None:
        """Open and close the FIFO, so that the wait ends if the command never started.

        While a sandbox holds the FIFO open, this has no effect.
        """
        with contextlib.suppress(OSError):
            os.close(os.open(self.fifo, os.O_WRONLY | os.O_NONBLOCK))

    def finish(self) -> None:
        self.nudge()
        self.join(_CLOSE_SECONDS)


def _is_empty(folder: Path) -> bool:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return not any(entries)
    return False


def _advice() -> str:
    with contextlib.suppress(OSError):
        if APPARMOR_SWITCH.read_bytes().strip() == b"1":
            return "AppArmor restricts user namespaces, so load its profile bwrap-userns-restrict"
    return "check that this system or container allows user namespaces"
