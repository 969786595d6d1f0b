"""A program that imports agentrepl once, and then forks a run of it for each request.

Its stdin is a socket. A request is one byte with four descriptors: a line to the test, and the
run's stdin, stdout and stderr. On that line the test sends the details as JSON, and is told the
run's process id and later its exit code.
"""

import gc
import importlib
import json
import os
import pkgutil
import socket
import sys
from contextlib import suppress

_IMPORTED_LATE = (
    "anyio._backends._asyncio",
    "h11",
    "httpcore2",
    "tomlkit",
    "tree_sitter",
    "tree_sitter_bash",
)
# Few runs need these, and their libraries take seconds to import.
_LEFT_OUT = ("__main__", "cli.api", "tools.mcp.", "tools.web.")


def _import_ahead():
    import agentrepl
    from agentrepl.model.providers.claude.lazy_imports import lazily

    with lazily("anthropic"):  # as a screen does, once it has started
        importlib.import_module("agentrepl.model.providers.claude.connection")
    ours = [module.name for module in pkgutil.walk_packages(agentrepl.__path__, "agentrepl.")]
    for name in (*ours, *_IMPORTED_LATE):
        if not any(part in name for part in _LEFT_OUT):
            with suppress(ImportError):  # it belongs to an extra, and a run can find that out
                importlib.import_module(name)


def _serve():
    """Returns only in a run, with its request."""
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if not os.fork():
                requests.close()
                return _start_and_report(*descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
    sys.exit()


def _start_and_report(line, *streams):
    with open(line, "rb", closefd=False) as details:
        request = json.loads(details.readline())
    if not (pid := os.fork()):
        os.close(line)
        return request, streams
    try:
        for stream in streams:
            os.close(stream)
        os.write(line, b"%d\n" % pid)
        os.write(line, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def _become(request, streams):
    """Leave this process as a new interpreter would be."""
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    if request["takes_terminal"]:
        os.login_tty(os.dup(0))
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.argv = request["argv"]
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        stream = open(  # noqa: SIM115
            number,
            "w" if number else "r",
            buffering=1 if number == 2 else -1,
            errors=getattr(sys, name).errors,
            newline="\n",
            closefd=False,
        )
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


if __name__ == "__main__":
    gc.disable()
    _import_ahead()
    gc.freeze()
    gc.enable()
    request, streams = _serve()
    _become(request, streams)
    exec(request["code"], {"__name__": "__main__"})
