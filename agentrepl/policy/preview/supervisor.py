"""Runs as a preview's first process: it starts the command, and holds it to its limits.

It is passed to a bare interpreter as text, so it imports only the standard library. Nothing in the
preview can signal it, and once it has ended, so has all that the command started.
"""

import contextlib
import ctypes
import os
import resource
import signal
import struct
import sys

TOO_MUCH_MEMORY, TOO_MANY_PROCESSES = b"memory", b"processes"
NO_LANDLOCK = "Landlock is missing"
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture
_PATH_BENEATH = 1
# Writing a file, and moving one between folders, which Landlock refuses unless it is granted.
_RIGHTS = 1 << 1 | 1 << 13
_MEMORY_FIELDS = (b"RssAnon:", b"RssShmem:", b"VmSwap:")
_POLL_SECONDS = 0.02


def main(line: int, max_bytes: int, max_tasks: int, writable: list[str], argv: list[str]) -> int:
    """Run `argv`, and write to `line` the limit that it passed, or else the network's counters."""
    _write_only_in(writable)
    os.set_inheritable(line, False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    # This holds between two looks, for any user but root.
    hard = resource.getrlimit(resource.RLIMIT_NPROC)[1]
    most = 2 * max_tasks if hard == resource.RLIM_INFINITY else min(hard, 2 * max_tasks)
    resource.setrlimit(resource.RLIMIT_NPROC, (most, most))
    given = _read("/proc/self/environ").split(b"\0")  # Python may have added a locale to its own
    variables = dict(each.split(b"=", 1) for each in given if each.find(b"=") > 0)
    ignored = (signal.SIGPIPE, signal.SIGXFSZ)  # by Python
    command = os.posix_spawn(argv[0], argv, variables, setsigmask=(), setsigdef=ignored)
    while not (passed := _passed_limit(max_bytes, max_tasks)):
        signal.sigtimedwait([signal.SIGCHLD], _POLL_SECONDS)
        for _ in range(max_tasks):  # orphans come here too
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == command:
                os.write(line, _read("/proc/net/snmp"))
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else 128 - code
            if not pid:
                break
    os.write(line, passed)
    return 1


def _write_only_in(folders: list[str]) -> None:
    """Refuse to open any other file for writing. A read-only mount leaves a named pipe open."""
    call = ctypes.CDLL(None).syscall
    ruleset = call(_CREATE_RULESET, struct.pack("=Q", _RIGHTS), ctypes.c_size_t(8), 0)
    for folder in filter(os.path.isdir, folders):
        rule = struct.pack("=Qi", _RIGHTS, os.open(folder, os.O_PATH))
        call(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
    if ruleset < 0 or call(_RESTRICT_SELF, ruleset, 0):
        sys.exit(NO_LANDLOCK)


def _passed_limit(max_bytes: int, max_tasks: int) -> bytes:
    pids = [name for name in os.listdir("/proc") if name.isdigit()]
    tasks, used_bytes = len(pids), 0
    for pid in pids:
        if tasks > max_tasks:
            break
        for row in _read(f"/proc/{pid}/status").split(b"\n"):
            if row.startswith(_MEMORY_FIELDS):
                used_bytes += int(row.split()[1]) * 1024
            elif row.startswith(b"Threads:"):
                tasks += int(row.split()[1]) - 1
    if tasks > max_tasks:
        return TOO_MANY_PROCESSES
    return TOO_MUCH_MEMORY if used_bytes > max_bytes else b""


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:  # a process may have gone
        return file.read()
    return b""


if __name__ == "__main__":
    _line, _bytes, _tasks, *_rest = sys.argv[1:]
    _split = _rest.index("--")
    sys.exit(main(int(_line), int(_bytes), int(_tasks), _rest[:_split], _rest[_split + 1 :]))
