"""Holds what the user has sent until the model can be given it, and then emits it."""

import itertools

from agentrepl.agent.context.reminders import Reminders
from agentrepl.agent.hooks.lifecycle import ConversationHooks, PromptBlocked
from agentrepl.agent.prompts.custom_commands import CustomCommands
from agentrepl.agent.prompts.mcp_attachments import McpAttachments
from agentrepl.agent.prompts.mentions import Mentions
from agentrepl.agent.prompts.user_calls import UserCalls
from agentrepl.core.events import Emit, Event, Outcome, PromptSent, QueueChanged


class QueuedCommand(str):
    """Marks a queued line as a shell command. No prompt becomes one by beginning with `!`."""

    __slots__ = ()


class PromptQueue:
    """Queues prompts and the user's own commands. Any reminders go before each sending."""

    def __init__(
        self,
        emit: Emit,
        reminders: Reminders,
        commands: CustomCommands,
        mentions: Mentions,
        calls: UserCalls,
        servers: McpAttachments,
        hooks: ConversationHooks,
    ) -> None:
        self.has_sent_prompt = False  # in the latest turn, which may be the user's commands alone
        self._emit = emit
        self._reminders = reminders
        self._commands = commands
        self._mentions = mentions
        self._calls = calls
        self._servers = servers
        self._hooks = hooks
        self._blocked: tuple[str, PromptBlocked] | None = None
        self._queue: list[str] = []
        self._queued_at_interrupt: int | None = None  # prompts sent after it are still wanted

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def is_interrupted(self) -> bool:
        return self._queued_at_interrupt is not None

    def add(self, entry: str, *, is_behind_turn: bool) -> None:
        """Queue an entry, and show the queue if it waits behind a turn."""
        self._queue.append(entry)
        if is_behind_turn:
            self._show_queue()

    def take_back_newest(self) -> str:
        """Remove the newest entry and return it, or "" if none is queued."""
        if not self._queue:
            return ""
        newest = self._queue.pop()
        self._show_queue()
        return str(newest)

    def interrupt(self) -> None:
        """Send nothing more in this turn."""
        self._queued_at_interrupt = len(self._queue)

    def end_turn(self) -> None:
        self._queued_at_interrupt = None

    def flush_plain(self, *, were_queued: bool = True) -> None:
        """Emit queued prompts, stopping at the first `!command` or `@path`, which needs I/O."""
        if self.is_interrupted:
            return
        self._reminders.flush()
        prompts = list(itertools.takewhile(self._is_plain, self._queue))
        del self._queue[: len(prompts)]
        self.has_sent_prompt |= bool(prompts)
        if prompts and were_queued:
            self._show_queue()
        for prompt in prompts:
            self._emit(PromptSent(prompt, self._commands.attachments(prompt)))

    async def flush(self) -> None:
        """Emit all that is queued, in order, running commands and attaching files on the way.

        Raises `PromptBlocked`, but leaves that to the next turn if this one has begun its work.
        """
        self.flush_plain()
        while self._queue and not self.is_interrupted:
            first = self._queue[0]
            sent: list[Event] = []
            if not isinstance(first, QueuedCommand):
                must_wait = self.has_sent_prompt and self._commands.needs_own_turn(first)
                if must_wait or (notes := await self._vet(first)) is None:
                    return
                meant = self._commands.attachments(first) or await self._servers.prompt(first)
                sent = [*notes, *await self._mentions.attach(first, meant, self._in_command(first))]
            if self._queue and self._queue[0] is first:  # or the user has taken it back
                del self._queue[0]
                self.has_sent_prompt |= bool(sent)
                self._show_queue()
                for event in sent:
                    self._emit(event)
                if not sent:
                    await self._calls.run_command(first[1:])
                elif self._commands.needs_own_turn(first):
                    await self._commands.begin(first)
            self.flush_plain()

    def hand_back(self, outcome: Outcome) -> list[str]:
        """Remove and return the entries that were queued behind a turn that did not succeed."""
        count = self._queued_at_interrupt
        if count is None:
            count = 0 if outcome is Outcome.DONE else len(self._queue)
        taken, self._queue = self._queue[:count], self._queue[count:]
        if taken:
            self._show_queue()
        return taken

    async def _vet(self, prompt: str) -> list[Event] | None:
        """Return what the hooks add to a prompt, or None if it must stay in the queue."""
        if not (self._blocked and self._blocked[0] is prompt):
            if self._hooks.holds_prompts:
                self._show_queue()
            try:
                return await self._hooks.vet_prompt(prompt)
            except PromptBlocked as error:
                self._blocked = prompt, error
        if self.has_sent_prompt:
            return None
        (_, blocked), self._blocked = self._blocked, None
        raise blocked

    def _is_plain(self, entry: str) -> bool:
        is_command = isinstance(entry, QueuedCommand) or self._servers.is_command(entry)
        if self._hooks.holds_prompts or is_command or self._commands.needs_own_turn(entry):
            return False
        return not (self._mentions.names_in(entry) or self._in_command(entry))

    def _in_command(self, prompt: str) -> list[str]:
        return self._commands.mentions(self._mentions.without_literals(prompt))

    def _show_queue(self) -> None:
        self._emit(QueueChanged(tuple(self._queue)))
