"""The folder that a conversation works in."""

import os
from pathlib import Path

from attrs import field

from agentrepl.records import frozen
from agentrepl.tools.spelling import as_listed


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


@frozen
class Workspace:
    root: Path = field(converter=_real)

    def resolve(self, path: str) -> Path:
        """The real place that a tool's argument names, after `~`, `..`, links and spelling."""
        return as_listed(_real(self.root / os.path.expanduser(path)), self.root)

    def contains(self, path: Path) -> bool:
        return path.is_relative_to(self.root)

    def display(self, path: Path) -> str:
        return str(path.relative_to(self.root) if self.contains(path) else path)
