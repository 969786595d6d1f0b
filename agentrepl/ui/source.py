"""A `SessionSource` is where a front end gets its session, and those after and beside it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Protocol

from agentrepl.core.approval import Approver
from agentrepl.core.events import Event
from agentrepl.core.frozen import frozen
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.session import Session
from agentrepl.store.index import LogListing
from agentrepl.view.transcript.backlog import Backlog


class Switcher(Protocol):
    """Moves a source on to another conversation.

    Each method closes the source's session, and leaves the source describing the next one.
    If one raises `UsageError`, nothing has been closed or changed.
    """

    async def clear(self) -> None:
        """Move to a new conversation."""

    async def resume(self, conversation_id: str, *, forks: bool = False) -> None:
        """Move to a stored conversation, or to a fork of it."""

    async def rewind(self, before_seq: int, carried: Sequence[Event], draft: str) -> None:
        """Move to a fork that ends before a prompt, with `carried` added and `draft` to edit."""

    async def delete(self) -> None:
        """Delete this conversation and move to a new one. If that fails, open this one again."""


Switch = Callable[[Switcher], Awaitable[None]]


class Navigator(Protocol):
    """Lets a command replace the conversation that a front end shows.

    Both methods return at once. What the user types from then on waits for what comes next.
    """

    def switch(self, move: Switch) -> None:
        """Show the conversation that `move` leads to. If it fails, say why and stay."""

    def pick(
        self, find: Callable[[], Sequence[LogListing]], on_chosen: Callable[[LogListing], None]
    ) -> None:
        """Offer the conversations that `find` returns, which is called in a thread."""


@frozen(kw_only=True)
class TabRequest:
    """Describes a new tab. What it leaves out is as in the tab that it is opened from."""

    prompt: str = ""
    model: str | None = None
    agent: str | None = None  # another one than ours
    folder: Path | None = None  # without one, the main checkout even from a worktree
    worktree: bool = False  # a new one, of that folder's repository


class TabHost(Protocol):
    """Lets a command open and close tabs. Both methods return at once, or raise `UsageError`."""

    def __len__(self) -> int: ...

    def open(self, request: TabRequest, typed: str) -> None:
        """Open a tab and show it. If that fails, say why and hand back what was `typed`."""

    def close(self, session: Session) -> None:
        """Close the tab of a session, and stop all that runs in it."""


class SessionSource(ABC):
    """Describes a conversation well enough to draw it, and loads its session when asked.

    The front end puts the session on `resources`, with whatever must close before it.
    """

    model: str
    mode: str
    folder: str
    backlog: Backlog
    switcher: Switcher | None = None

    def __init__(self) -> None:
        self.resources = AsyncExitStack()
        self._closing: asyncio.Task[None] | None = None

    @abstractmethod
    async def load(self, approver: Approver) -> Session:
        """Return the session, not yet opened. Go through `backlog` first."""

    async def open_beside(self, request: TabRequest) -> "SessionSource":
        """Return the source of a new conversation, for another tab. Raises `UsageError`."""
        raise UsageError("There can be no other conversation beside this one.")

    async def end(self) -> str:
        """Close it for good while other tabs go on, and return what the user should know."""
        await self.aclose()
        return ""

    async def aclose(self) -> None:
        """Close `resources`. If this is cancelled the closing goes on, and a second call waits."""
        if self._closing is None or self._closing.done():
            self._closing = asyncio.create_task(self.resources.aclose())
        await asyncio.shield(self._closing)
