"""A tool context with real state and real processes, and no agent behind it."""

import asyncio
import subprocess

from agentrepl.core.calls import ToolError
from agentrepl.core.fs.workspace import Workspace
from agentrepl.tools.registry import BUILT_IN_TOOLS
from agentrepl.tools.shell import process
from agentrepl.tools.state import ToolState

SPECS = {spec.name: spec for spec in BUILT_IN_TOOLS}


class ToolContext:
    def __init__(self, root):
        self.workspace = Workspace(root)
        self.root = self.workspace.root
        self.state = ToolState(self.workspace)
        self.output_filter = None
        self.is_sandboxed = False
        self.live = []
        self.progress = []
        self.interrupted = None
        self.denied = set()
        self.started = []

    def show_output(self, live):
        self.live.append(live)

    def show_progress(self, progress):
        self.progress.append(progress)

    def if_interrupted(self, result):
        self.interrupted = result

    async def start_process(self, argv, *, cwd, pass_fds=(), tty=False):
        self.started.append(process.start(argv, cwd=cwd, pass_fds=pass_fds, tty=tty))
        return self.started[-1]

    def may_read(self, path):
        return path not in self.denied

    may_list = may_read

    def calls_answered_with(self, text):
        return []

    async def call(self, name, /, **arguments):
        try:
            result = await SPECS[name].parse(arguments).run(self)
        except ToolError as error:
            result = error.result
        assert result.text.strip()
        for text in (result.text, result.shown, result.error):
            text.encode()  # raises on a lone surrogate, which no request or log can hold
        return result

    def put(self, name, content=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    async def put_and_read(self, name, content):
        path = self.put(name, content)
        await self.call("read", file_path=name)
        return path


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")
