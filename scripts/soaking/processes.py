"""The processes below the soak and what the command holds open, as Linux tells them."""

import ctypes
import os
import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from agentrepl.policy.sandbox.namespace import loopback_listeners

_SET_CHILD_SUBREAPER = 36
# The event loop's pair, and a connection for the conversation and for each of a few subagents.
_MAX_SOCKETS = 2 + 4
_OWN_FILES = 3  # the draft, the lease on snapshots, and the sandbox's tables of ports
_FILES_PER_COMMAND = 4  # its saved output, and the sandbox's FIFO and placeholders


@frozen
class Process:
    pid: int
    parent: int
    session: int
    is_dead: bool
    command: str


def adopt_orphans() -> None:
    """Whatever the command leaves behind then stays below the soak, however it detaches."""
    if ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError("cannot become the parent of orphans")


def living() -> list[Process]:
    every = [each for name in os.listdir("/proc") if name.isdigit() and (each := _read(name))]
    found, parents = [], {os.getpid()}
    while children := [each for each in every if each.parent in parents]:
        found += children
        parents = {each.pid for each in children}
    return [each for each in found if not each.is_dead]


def bury() -> None:
    """End what is left below the soak. Call it when the command has been waited for."""
    while left := living():
        for each in left:
            with suppress(ProcessLookupError):
                os.kill(each.pid, signal.SIGKILL)
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def spare_descriptors(pid: int, project: Path) -> list[str]:
    """Those that a command at rest has no use for."""
    names = []
    with suppress(FileNotFoundError, ProcessLookupError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                names += [os.readlink(link)] * (int(link.name) > 2)
    held = Counter(name.partition(":[")[0] if name[-2].isdigit() else name for name in names)
    # Each has a pipe. One of them is the guard, which has nothing else.
    commands = len({each.session for each in living()} - {pid})
    # An MCP server or another agent has three pipes, which asyncio may make of sockets.
    servers = sum("tests/support/" in each.command for each in living())
    # The sandbox has a line to its network's keeper, its proxy, and a mirror of each local port.
    sandbox_sockets = (2 + len(loopback_listeners())) * held["net"]
    spare, logs, others = [], 0, 0
    for name, count in held.items():
        most = {
            "socket": _MAX_SOCKETS + sandbox_sockets + 2 * servers,
            "pipe": commands + 2 * servers,
            "/dev/ptmx": commands - 1,
        }.get(name, 1)
        if name.startswith(str(project)) or "/agentrepl-" in name:
            most = commands - 1
        if name.startswith("/memfd:agentrepl"):  # a running shell has a script and a report
            most = 2 * (commands - 1)
        if name.endswith("log.jsonl"):
            logs += 1
            most = int(logs == 1)
        elif name.startswith("/"):
            others += 1
            most *= others <= _OWN_FILES + commands * _FILES_PER_COMMAND
        spare += [f"{count} of {name}"] * (count > max(most, 0))
    return spare


def _read(pid: str) -> Process | None:
    with suppress(OSError):
        state, parent, _, session = (
            Path("/proc", pid, "stat").read_text(errors="replace").rpartition(")")[2].split()[:4]
        )
        words = Path("/proc", pid, "cmdline").read_bytes().replace(b"\0", b" ")
        command = words.decode(errors="replace").strip()
        return Process(int(pid), int(parent), int(session), state in "ZX", command)
    return None
