"""Runs of the real command, each forked from a process that has imported the SDK already."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path


class Warm:
    """One run at a time, in the test's environment. Its stdin is empty, or what is `typed`."""

    def __init__(self, server, scratch):
        self._server, self._scratch = server, scratch

    def start(self, *arguments, folder, typed=""):
        (self._scratch / "0").write_text(typed)
        self._arguments = arguments
        self.pid = self._ask([arguments, str(folder), dict(os.environ), str(self._scratch)])

    def wait(self):
        code = self._ask("wait")
        out, err = ((self._scratch / name).read_text() for name in ("1", "2"))
        return subprocess.CompletedProcess(self._arguments, code, out, err)

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)  # the pid is still its own: only `wait` reaps it
        return self.wait()

    def run(self, *arguments, folder, typed=""):
        self.start(*arguments, folder=folder, typed=typed)
        return self.wait()

    def _ask(self, request):
        print(json.dumps(request), file=self._server.stdin, flush=True)
        return int(self._server.stdout.readline())


@contextmanager
def warmed():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(
            [sys.executable, "-P", __file__], env={"HOME": scratch, "LANG": "C.UTF-8"}, **pipes
        ) as server,
    ):
        yield Warm(server, Path(scratch))


def _serve():
    import agentrepl.cli.startup
    import agentrepl.model.providers.claude.connection  # noqa: F401
    from agentrepl.cli import run

    for line in sys.stdin:
        arguments, folder, environment, scratch = json.loads(line)
        if not (pid := os.fork()):
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(environment)
            typed = f"{scratch}/0"
            os.dup2(os.open(typed if os.path.getsize(typed) else os.devnull, os.O_RDONLY), 0)
            for number in (1, 2):
                flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
                os.dup2(os.open(f"{scratch}/{number}", flags), number)
            code = 70
            try:
                code = run(arguments)
                sys.stdout.flush()
            finally:
                os._exit(code)
        print(pid, flush=True)
        if not sys.stdin.readline():
            os.kill(pid, signal.SIGKILL)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
