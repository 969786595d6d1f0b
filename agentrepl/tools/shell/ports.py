"""Finds the TCP port that a command, or anything that it started, listens on."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

from agentrepl.tools.shell import reaper

_LISTENING = "0A"
_LSOF_SECONDS = 5


def listening_port(session: int) -> int | None:
    """Return the lowest port that a session's processes listen on. It blocks."""
    pids = reaper.members(session)
    found = _from_proc(pids) if sys.platform == "linux" else _from_lsof(pids)
    return min(found, default=None)


def holds_socket(session: int, name: str) -> bool:
    """Tell whether a session's processes have a socket open, by its name in /proc. It blocks."""
    return any(name in _open_files(pid) for pid in reaper.members(session))


def _open_files(pid: int) -> set[str]:
    held = set()
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                held.add(os.readlink(link))
    return held


def _from_proc(pids: list[int]) -> set[int]:
    ports: set[int] = set()
    for pid in pids:
        held = _open_files(pid)
        if not any(target.startswith("socket:") for target in held):
            continue
        for table in ("tcp", "tcp6"):  # its own, since a sandbox has a network to itself
            with contextlib.suppress(OSError):
                rows = map(str.split, Path(f"/proc/{pid}/net/{table}").read_text().splitlines())
                ports.update(
                    int(row[1].rpartition(":")[2], 16)
                    for row in rows
                    if row[3] == _LISTENING and f"socket:[{row[9]}]" in held
                )
    return ports


def _from_lsof(pids: list[int]) -> set[int]:
    if not pids:
        return set()
    argv = ["/usr/sbin/lsof", "-anP", "-iTCP", "-sTCP:LISTEN", "-Fn", "-p"]
    try:
        listed = subprocess.run(
            [*argv, ",".join(map(str, pids))],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LSOF_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return set()
    return set(map(int, re.findall(rb"(?m)^n.*:(\d+)$", listed.stdout)))
