"""What the user has sent and the model has not heard yet, and how it enters the conversation."""

import itertools

from agentrepl.agent.instructions.library import Library
from agentrepl.agent.reminders import Reminders
from agentrepl.agent.user_calls import Mentions, UserCalls
from agentrepl.core.events import Emit, Event, Outcome, PromptSent, QueueChanged


class ShellLine(str):
    """In the queue, a line that is to be run. No prompt becomes one by beginning with `!`."""

    __slots__ = ()


class PromptQueue:
    """A queue of prompts and of the user's own commands. The `news` goes before each sending."""

    def __init__(
        self,
        emit: Emit,
        reminders: Reminders,
        library: Library,
        mentions: Mentions,
        calls: UserCalls,
    ) -> None:
        self.were_sent = False  # in the latest turn, which may be the user's commands alone
        self._emit = emit
        self._reminders = reminders
        self._library = library
        self._mentions = mentions
        self._calls = calls
        self._queue: list[str] = []
        self._queued_at_interrupt: int | None = None  # prompts sent after it are still wanted

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def is_interrupted(self) -> bool:
        return self._queued_at_interrupt is not None

    def add(self, entry: str, *, waits: bool) -> None:
        self._queue.append(entry)
        if waits:
            self._show_queue()

    def take_back_newest(self) -> str:
        """Empty if none is queued."""
        if not self._queue:
            return ""
        newest = self._queue.pop()
        self._show_queue()
        return str(newest)

    def interrupt(self) -> None:
        """Nothing more is sent in this turn."""
        self._queued_at_interrupt = len(self._queue)

    def end_turn(self) -> None:
        self._queued_at_interrupt = None

    def flush_plain(self, *, were_queued: bool = True) -> None:
        """The prompts at the front that need no work, and so go in at once."""
        if self.is_interrupted:
            return
        self._reminders.flush()
        prompts = list(itertools.takewhile(self._is_plain, self._queue))
        del self._queue[: len(prompts)]
        self.were_sent |= bool(prompts)
        if prompts and were_queued:
            self._show_queue()
        for prompt in prompts:
            self._emit(PromptSent(prompt, self._library.attachments(prompt)))

    async def flush(self) -> None:
        """In order, with what takes time: commands, and prompts that attach files."""
        self.flush_plain()
        while self._queue and not self.is_interrupted:
            first = self._queue[0]
            sent: list[Event] = []
            if not isinstance(first, ShellLine):
                sent = await self._mentions.attach(first, self._library.attachments(first))
            if self._queue and self._queue[0] is first:  # or the user has taken it back
                del self._queue[0]
                self.were_sent |= bool(sent)
                self._show_queue()
                for event in sent:
                    self._emit(event)
                if not sent:
                    await self._calls.run_command(first[1:])
            self.flush_plain()

    def hand_back(self, outcome: Outcome) -> list[str]:
        """As a turn ends: those that were queued behind one that did not succeed."""
        count = self._queued_at_interrupt
        if count is None:
            count = 0 if outcome is Outcome.DONE else len(self._queue)
        taken, self._queue = self._queue[:count], self._queue[count:]
        if taken:
            self._show_queue()
        return taken

    def _is_plain(self, entry: str) -> bool:
        return not (isinstance(entry, ShellLine) or self._mentions.names_in(entry))

    def _show_queue(self) -> None:
        self._emit(QueueChanged(tuple(self._queue)))
