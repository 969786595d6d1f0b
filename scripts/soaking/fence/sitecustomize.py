"""Loaded into the command by the soak. What would leave the scratch folder raises instead."""

import os
import sys

_SCRATCH = os.path.dirname(os.environ["HOME"]) + os.sep
_OURS = {sys.executable, "/bin/sh", "bash", "bwrap", "editor", "env", "git", "rg", "unshare"}
# Each event's paths, as the places of the path and of the descriptor that it is relative to.
_CHANGES = {
    "os.chmod": [(0, 2)],
    "os.link": [(1, 3)],
    "os.mkdir": [(0, 2)],
    "os.remove": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.rmdir": [(0, 1)],
    "os.symlink": [(1, 2)],
}
_WATCHED = frozenset({"open", "subprocess.Popen", *_CHANGES})


def _refuse(what: str) -> None:
    with open(_SCRATCH + "fenced.log", "a") as file:
        print(what, file=file)
    raise PermissionError(1, f"the soak refuses to {what}")


def _check(path: "int | str | bytes", folder: int | None = None) -> None:
    if isinstance(path, int):
        return
    base = "" if folder in (None, -1) else f"/proc/self/fd/{folder}"
    real = os.path.realpath(os.path.join(base, os.fsdecode(path)))
    is_bytecode = real.endswith("__pycache__") or ("__pycache__" in real and ".pyc" in real)
    if not ((real + os.sep).startswith(_SCRATCH) or real == os.devnull or is_bytecode):
        _refuse(f"change {real}")


def _hear(event: str, arguments: tuple) -> None:
    if event not in _WATCHED:
        return
    if event == "open":
        if arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
            _check(arguments[0])
    elif event == "subprocess.Popen":
        program = os.fsdecode(arguments[0])
        if not {program, os.path.basename(program)} & _OURS:
            _refuse(f"start {program}")
    else:
        for path, folder in _CHANGES[event]:
            _check(arguments[path], arguments[folder])


sys.addaudithook(_hear)
