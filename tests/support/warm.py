"""Runs of the real command, each forked from a process that has imported it already.

That saves half a second a run. Any other program is started anew, and so is a run whose variables
Python reads as it starts. With COLD_STARTS=1, and outside pytest, every run is.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

COMMAND = str(Path(sysconfig.get_path("scripts"), "agentrepl"))
_LANG = "C.UTF-8"
_READ_AT_START = ("PYTHON", "LC_", "TZ")
_PIPE_BYTES = 4096  # any pipe holds so much
# A process of its own takes the terminal, because code between fork and exec may deadlock.
_LOGIN = "import os, sys; os.login_tty(os.dup(0)); os.execvp(sys.argv[1], sys.argv[1:])"
_MAIN = "from agentrepl.cli import main; main()"

_server = None


class _Patch(str):
    """Marks code that does not mind what has been imported before it."""


def patched(code):
    """The command, with some code run ahead of it."""
    return sys.executable, "-c", _Patch(f"{code}\n{_MAIN}")


class _Forked:
    """It has the parts of `subprocess.Popen` that wait and signal."""

    def __init__(self, line, command):
        self.args, self.returncode = command, None
        self._line = line
        self.pid = int(line.readline())

    def poll(self):
        return self._read_code(0)

    def wait(self, timeout=None):
        if self._read_code(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _read_code(self, seconds):
        if self.returncode is None and select.select([self._line], [], [], seconds)[0]:
            with self._line:
                self.returncode = int(self._line.readline())
        return self.returncode


class _Server:
    """It starts with the first run, and ends when its socket is closed."""

    def __init__(self, stack):
        self._stack, self._requests = stack, None

    def fork(self, streams, **request):
        self._requests = self._requests or self._start()
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                socket.send_fds(self._requests, [b"."], [theirs.fileno(), *streams])
            ours.sendall(json.dumps(request).encode() + b"\n")
            return _Forked(ours.makefile("rb", buffering=0), request["argv"])

    def _start(self):
        home = self._stack.enter_context(tempfile.TemporaryDirectory())
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("fork_server.py")],
                cwd=home,
                env={"HOME": home, "LANG": _LANG},
                stdin=theirs,
            )
        self._stack.enter_context(process)
        return self._stack.enter_context(ours)


@contextmanager
def forking():
    """Inside it, `start` forks the runs that it can."""
    global _server
    with ExitStack() as stack:
        _server = _Server(stack)
        try:
            yield
        finally:
            _server = None


def start(command, *, folder, environment, streams, takes_terminal=False):
    """Start a program with these descriptors as its stdin, stdout and stderr."""
    command = [*map(os.fspath, command)]
    is_usual = environment.get("LANG") == _LANG
    is_usual = is_usual and not any(name.startswith(_READ_AT_START) for name in environment)
    is_patched = any(isinstance(word, _Patch) for word in command)
    if _server and is_usual and (is_patched or command[0] == COMMAND):
        return _server.fork(
            streams,
            code=command[2] if is_patched else _MAIN,
            argv=[COMMAND, *command[3 if is_patched else 1 :]],
            folder=os.path.abspath(folder or "."),
            environment={name: os.fspath(value) for name, value in environment.items()},
            takes_terminal=takes_terminal,
        )
    login = [sys.executable, "-I", "-S", "-c", _LOGIN] if takes_terminal else []
    pipes = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
    return subprocess.Popen([*login, *command], cwd=folder, env=environment, **pipes)


class Run:
    """A run whose output is kept. It reads `stdin`, or a pipe with what is `typed`, or nothing."""

    def __init__(self, command, *, folder=None, environment=None, typed=None, stdin=None):
        self._outputs = [tempfile.TemporaryFile("w+") for _ in range(2)]  # noqa: SIM115
        with _input(typed) as given:
            self.process = start(
                command,
                folder=folder,
                environment=os.environ if environment is None else environment,
                streams=[_number(each) for each in (stdin or given, *self._outputs)],
            )

    def wait(self):
        out, err = self._outputs
        with out, err:
            try:
                code = self.process.wait()
            finally:
                self.process.kill()
            out.seek(0)
            err.seek(0)
            return subprocess.CompletedProcess(self.process.args, code, out.read(), err.read())


def _number(file):
    return file if isinstance(file, int) else file.fileno()


def _input(typed):
    if typed is None:
        return open(os.devnull, "rb")
    if len(data := typed.encode()) > _PIPE_BYTES:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        os.pwrite(file.fileno(), data, 0)
        return file
    reader, writer = os.pipe()
    os.write(writer, data)
    os.close(writer)
    return open(reader, "rb")


def run_to_end(command, **options):
    """Like `subprocess.run` with its output captured as text. The options are `Run`'s."""
    return Run(command, **options).wait()


class Warm:
    """One run at a time, in the test's environment."""

    def start(self, *arguments, folder, typed=""):
        self._run = Run([COMMAND, *arguments], folder=folder, typed=typed or None)
        self.pid = self._run.process.pid

    def wait(self):
        return self._run.wait()

    def kill(self):
        self._run.process.kill()
        return self.wait()

    def run(self, *arguments, folder, typed=""):
        self.start(*arguments, folder=folder, typed=typed)
        return self.wait()


@contextmanager
def warmed():
    yield Warm()
