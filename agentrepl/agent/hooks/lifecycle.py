"""Runs the hooks that belong to a conversation as a whole, and not to a call or an answer."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks.messages import HookReply
from agentrepl.agent.hooks.runner import HookRunner, for_model, notice, one_line
from agentrepl.core.config.settings import Moment
from agentrepl.core.events import CallConfirming, Event, ModelTold, TurnEnded
from agentrepl.core.json_data import Json

IDLE_SECONDS = 60.0


class PromptBlocked(Exception):
    """A hook keeps a prompt from the model. The message names the hook and its reason."""


class ConversationHooks:
    """Runs the hooks for a conversation's start and exit, its prompts, and its waits for the user.

    Its owner may set `source` before `open`, and `exit_reason` before `aclose`.
    """

    def __init__(
        self, conversation: Conversation, runner: HookRunner, *, is_resumed: bool, has_user: bool
    ) -> None:
        self.source = "resume" if is_resumed else "startup"
        self.exit_reason = "prompt_input_exit" if has_user else "other"
        self._conversation = conversation
        self._runner = runner
        self._has_user = has_user
        self._is_open = False
        self._starting: asyncio.Task[list[HookReply]] | None = None
        self._idle: asyncio.TimerHandle | None = None

    @property
    def holds_prompts(self) -> bool:
        """Tell whether a prompt must wait for `vet_prompt`."""
        return bool(self._starting or self._runner.select("prompt"))

    def open(self) -> None:
        """Start the `start` hooks. What they say waits for the first prompt."""
        self._is_open, runner = True, self._runner
        if runner.select("start", self.source):
            about = {"source": self.source}
            work = runner.run_all(self._conversation, "start", about, self.source, is_quiet=True)
            self._starting = runner.spawn(work)

    async def vet_prompt(self, prompt: str) -> list[Event]:
        """Return the notes that hooks add to a prompt. Raises `PromptBlocked`."""
        conversation, runner = self._conversation, self._runner
        if self._starting:
            with runner.named_if_slow(conversation, ", ".join(runner.select("start", self.source))):
                replies = await asyncio.shield(self._starting)
            self._starting = None
            _pass_on(conversation, replies)
        notes: list[Event] = []
        for name, hook in runner.select("prompt").items():
            with runner.named_if_slow(conversation, name):
                reply = await runner.run(conversation, name, hook, {"prompt": prompt})
            if reply.objects or reply.is_missing:
                said = one_line(reply.run.output)
                outcome = reply.run.outcome + ", so the prompt was not sent" * reply.is_missing
                raise PromptBlocked(f"Hook {name} {outcome}" + (f": {said}" if said else "."))
            if reply.run.is_failure:
                conversation.emit(notice(reply.run))
            notes += [ModelTold(for_model(reply.run, reply.context))] * bool(reply.context)
        return notes

    def on_event(self, event: Event) -> None:
        """Run the `notification` hooks when a question opens, or the prompt has long been idle."""
        if self._idle and event.is_durable:
            self._idle.cancel()
        if not self._has_user:
            return
        if type(event) is CallConfirming:
            self._notify("permission_prompt", "agentrepl needs your answer")
        elif type(event) is TurnEnded and self._runner.select("notification", "idle_prompt"):
            self._idle = asyncio.get_running_loop().call_later(
                IDLE_SECONDS, self._notify, "idle_prompt", "agentrepl is waiting for your input"
            )

    async def aclose(self) -> None:
        """Run the `exit` hooks, and end any others that still run."""
        if self._idle:
            self._idle.cancel()
        try:
            if self._is_open:
                self._is_open, reason = False, self.exit_reason
                await self._report("exit", {"reason": reason}, reason)
        finally:
            await self._runner.aclose()

    def _notify(self, kind: str, message: str) -> None:
        if self._runner.select("notification", kind):
            about = {"notification_type": kind, "title": "agentrepl", "message": message}
            self._runner.spawn(self._report("notification", about, kind))

    async def _report(self, when: Moment, about: Json, subject: str) -> None:
        conversation = self._conversation
        _pass_on(conversation, await self._runner.run_all(conversation, when, about, subject))


@asynccontextmanager
async def around_compaction(
    runner: HookRunner, conversation: Conversation, trigger: str, focus: str = ""
) -> AsyncIterator[None]:
    """Run the `compact` hooks, and after a compaction that succeeds the `start` hooks again."""
    about = {"trigger": trigger, "custom_instructions": focus}
    _pass_on(conversation, await runner.run_all(conversation, "compact", about, trigger))
    yield
    if conversation.parent_id is None:
        replies = await runner.run_all(conversation, "start", {"source": "compact"}, "compact")
        _pass_on(conversation, replies)


def _pass_on(conversation: Conversation, replies: Sequence[HookReply]) -> None:
    """Tell the user what went wrong with hooks that can stop nothing, and the model their notes."""
    for reply in replies:
        if reply.run.is_failure or reply.objects:
            conversation.emit(notice(reply.run))
        elif reply.context and reply.run.when == "start":
            conversation.emit(ModelTold(for_model(reply.run, reply.context)))
