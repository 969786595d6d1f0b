"""Runs commands under bubblewrap: they write in the workspace alone, and have no network."""

from collections.abc import Sequence
from pathlib import Path

from agentrepl.tools.workspace import Workspace


class Sandbox:
    """One for a conversation. It touches nothing until it is used."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def problem(self) -> str:
        """Why there is no sandbox and what to do; empty if it works. The first call blocks."""
        return "the sandbox is not built yet"

    def wrap(self, argv: Sequence[str], *, cwd: Path) -> list[str]:
        """What to start, once, in place of `argv`. Raises `OSError` if it cannot be confined."""
        raise OSError(0, self.problem())

    def stopped(self, output: str) -> str:
        """What the sandbox seems to have stopped, going by a failed command's output."""
        return ""

    def close(self) -> None:
        """Call after the commands have ended. Blocks."""
