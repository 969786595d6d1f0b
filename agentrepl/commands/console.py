"""How a command reaches the user, on the screen or in the plain layout."""

from collections.abc import Awaitable, Mapping, Sequence
from typing import Protocol

from agentrepl.formatters.registry import Registry
from agentrepl.questions.question import ALLOW, REFUSE
from agentrepl.render.blocks import Block, Text
from agentrepl.transcript.items import Row
from agentrepl.transcript.transcript import Transcript


class Console(Protocol):
    @property
    def transcript(self) -> Transcript: ...

    @property
    def registry(self) -> Registry: ...

    @property
    def numbered(self) -> Sequence[Row]:
        """The calls, in the order of the numbers that the user knows them by."""

    def quit(self) -> None: ...

    def say(self, text: str) -> None:
        """A passing line."""

    def show(self, title: str, blocks: Sequence[Block]) -> None:
        """A page to read."""

    def start(self, work: Awaitable[object]) -> None:
        """Run the slow part of a command. It may raise `CommandError`."""

    def tell(self, title: str, blocks: Sequence[Block]) -> None:
        """Something too long for a passing line, which leaves the user where they are."""

    def offer(self, prompt: str) -> None:
        """Hand the user a prompt to edit and send."""

    async def ask(
        self,
        title: str,
        blocks: Sequence[Block],
        choices: Mapping[str, str],
        warnings: Sequence[str] = (),
    ) -> str | None:
        """Ask at once, for the key of a choice."""


async def confirm(console: Console, title: str, text: str, yes: str) -> bool:
    """`yes` says what agreeing does."""
    return await console.ask(title, [Text(text)], {ALLOW: yes, REFUSE: "cancel"}) == ALLOW
