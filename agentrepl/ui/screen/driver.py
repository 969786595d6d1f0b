"""What stands behind the screen: an agent, or a log that is being read."""

from typing import Protocol, runtime_checkable

from agentrepl.core.events import Emit
from agentrepl.ui.commands.table import Console
from agentrepl.ui.screen.parts import Labels, Parts


@runtime_checkable
class ReadOnly(Protocol):
    """A driver that takes no prompts, so that the screen has none."""

    def attach(self, parts: Parts, labels: Labels, show: Emit, console: Console) -> None: ...
