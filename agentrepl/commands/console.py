"""How a command reaches the user, on the screen or in the plain layout."""

from collections.abc import Awaitable, Sequence
from typing import Protocol

from agentrepl.formatters.registry import Registry
from agentrepl.render.blocks import Block
from agentrepl.transcript.transcript import Transcript


class Console(Protocol):
    @property
    def transcript(self) -> Transcript: ...

    @property
    def registry(self) -> Registry: ...

    def quit(self) -> None: ...

    def say(self, text: str) -> None:
        """A passing line."""

    def show(self, title: str, blocks: Sequence[Block]) -> None:
        """A page to read."""

    def start(self, work: Awaitable[None]) -> None:
        """Run the slow part of a command. It may raise `CommandError`."""

    async def confirm(self, title: str, text: str, yes: str) -> bool:
        """Ask at once. `yes` says what agreeing does."""
