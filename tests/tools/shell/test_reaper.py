"""What becomes of commands when agentrepl is killed and can do nothing about them."""

import os
import select
import signal
import subprocess
import sys

PROGRAM = """
import asyncio, os, signal, sys
from pathlib import Path
from agentrepl.tools.shell import process

async def begun(script, fd):
    child = process.start(["bash", "--norc", "-c", script], cwd=Path(), pass_fds=[int(fd)])
    return child, await child.read()

async def main(guarded, free):
    await begun("trap '' TERM HUP; echo; sleep 100", guarded)
    await begun("set -m; sleep 100 & echo; wait", guarded)
    await (await begun("sleep 100 & echo", guarded))[0].wait()
    child, pid = await begun("sleep 100 & echo $!", free)
    await child.wait()
    child.disown()
    os.write(1, pid)
    os.kill(os.getpid(), signal.SIGKILL)

asyncio.run(main(*sys.argv[1:]))
"""


def test_sigkill_ends_every_command_and_its_children_but_not_what_was_disowned(tmp_path):
    (guarded, their_guarded), (free, their_free) = os.pipe(), os.pipe()
    theirs = their_guarded, their_free
    command = [sys.executable, "-c", PROGRAM, *map(str, theirs)]
    done = subprocess.run(command, cwd=tmp_path, pass_fds=theirs, stdout=subprocess.PIPE)
    for each in theirs:
        os.close(each)
    try:
        assert done.returncode == -signal.SIGKILL
        # A pipe becomes readable when the last process that holds it has ended.
        assert select.select([guarded], [], [], 30)[0]
        assert not select.select([free], [], [], 0)[0]
    finally:
        os.kill(int(done.stdout), signal.SIGKILL)
        os.close(guarded)
        os.close(free)
