"""Sends a prompt to another agent, with what it must be told, and sees the turn to its end."""

import asyncio
import itertools
import json
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from agentrepl.agent.acp.calls import Ending
from agentrepl.agent.acp.choices import AgentChoices
from agentrepl.agent.acp.client import AgentClient
from agentrepl.agent.acp.profiles import Profile
from agentrepl.agent.acp.relay import Relay
from agentrepl.agent.acp.turn_watch import TurnWatch
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks.runner import HookRunner
from agentrepl.core.blocks import CallBlock, TextBlock
from agentrepl.core.calls import TURN_CHANGES, Result
from agentrepl.core.events import (
    AgentAttached,
    Event,
    Level,
    ModelTold,
    Noticed,
    Outcome,
    PromptSent,
    PromptWithdrawn,
    Usage,
    UsageReported,
)
from agentrepl.core.json_data import Json, at
from agentrepl.core.runtime.cancellation import wait_until_done
from agentrepl.model.history import History
from agentrepl.model.protocol import ModelError
from agentrepl.store.importers import fields

CANCEL_SECONDS = 5.0
SILENT_SECONDS = 120.0
_RECAP_CHARACTERS = 60_000
_CALL_CHARACTERS = 300
_RECAP = (
    "[This conversation began in another session. Its messages and calls follow, without the "
    "results. Read a file again before you rely on it.]\n<conversation>\n{}\n</conversation>"
)


class Outbox:
    """Keeps the prompts and the notes that the agent has not been sent."""

    def __init__(self, stored: Sequence[Event]) -> None:
        recent = itertools.takewhile(lambda each: type(each) is not PromptSent, reversed(stored))
        self.waiting: list[PromptSent | ModelTold] = [e for e in recent if type(e) is ModelTold]
        self.waiting.reverse()

    def on_event(self, event: Event) -> None:
        if isinstance(event, PromptSent | ModelTold):
            self.waiting.append(event)
        elif isinstance(event, PromptWithdrawn):
            self.waiting = [each for each in self.waiting if each.seq != event.prompt_seq]

    def take(self, is_command: Callable[[str], bool]) -> list[PromptSent | ModelTold]:
        """Remove what the next prompt is made of. An agent knows a command only if it is alone."""
        prompts = [each for each in self.waiting if isinstance(each, PromptSent)]
        command = next((each for each in prompts if is_command(each.text)), None)
        if command and command is prompts[0]:
            self.waiting.remove(command)
            return [command]
        count = self.waiting.index(command) if command else len(self.waiting)
        taken, self.waiting = self.waiting[:count], self.waiting[count:]
        return taken

    @property
    def has_prompt(self) -> bool:
        return any(isinstance(each, PromptSent) for each in self.waiting)


class AgentTurns:
    """Has another agent answer what has been queued. `stored` are the events of earlier runs."""

    def __init__(
        self,
        profile: Profile,
        conversation: Conversation,
        client: AgentClient,
        relay: Relay,
        watch: TurnWatch,
        choices: AgentChoices,
        hooks: HookRunner,
        conversation_id: str,
        stored: Sequence[Event],
    ) -> None:
        self.outbox = Outbox(stored)
        self.is_cancelling = False
        self._profile = profile
        self._conversation = conversation
        self._client = client
        self._relay = relay
        self._watch = watch
        self._choices = choices
        self._hooks = hooks
        self._launches = 0
        self._conversation_id = conversation_id
        self._session_id, self._cost_usd = _last_session(stored, profile.name, conversation_id)

    async def connect(self) -> None:
        await self._client.connect(self._session_id)

    async def answer(self) -> Outcome:
        """Run until the agent is done and no stop hook objects. Raises `ModelError`."""
        objections = 0
        while True:
            outcome = await self._exchange()
            if outcome is not Outcome.DONE:
                return outcome
            if not self.outbox.has_prompt:
                answer = self._relay.writer.last_answer
                if not await self._hooks.run_stop_hooks(self._conversation, answer, objections):
                    return outcome
                objections += 1

    async def _exchange(self) -> Outcome:
        await self.connect()
        await self._choices.apply()
        await self._relay.find_secrets()
        await self._begin_watch()
        words = self.outbox.take(self._choices.is_command)
        is_command = any(type(w) is PromptSent and self._choices.is_command(w.text) for w in words)
        recap = [] if is_command else self._attach()
        has_images = bool(at(self._client.capabilities, "promptCapabilities", "image"))
        blocks = [*recap, *(block for each in words for block in _blocks(each, has_images))]

        refused = asyncio.get_running_loop().create_future()
        self._relay.on_refusal = lambda: None if refused.done() else refused.set_result(None)
        self._relay.begin_turn(is_restarted=self._launches != self._client.launches)
        self._launches = self._client.launches
        reply = asyncio.create_task(self._client.prompt(blocks))
        try:
            await self._wait(reply, refused)
        finally:
            ending = asyncio.create_task(self._conclude(reply))
            await wait_until_done(ending)
            ending.result()
        if refused.done():
            return Outcome.REFUSED
        try:
            return self._outcome(fields.text(reply.result(), "stopReason"))
        except ModelError:
            self.outbox.waiting[:0] = [each for each in words if type(each) is ModelTold]
            raise

    async def _begin_watch(self) -> None:
        said: list[Noticed] = []

        def tell(_: object) -> None:
            if not said:
                said.append(Noticed("Saving the files for undo. The prompt goes out after that."))
                self._conversation.emit(said[0])

        await self._watch.begin(tell)

    def _attach(self) -> list[Json]:
        """Record a session that is new to this conversation, and return what it has missed."""
        if self._client.session_id == self._session_id:
            return []
        name, self._session_id, self._cost_usd = self._profile.name, self._client.session_id, 0.0
        recap = "\n".join(_recap(self._conversation.history))[-_RECAP_CHARACTERS:]
        self._conversation.start("", {})
        self._conversation.emit(AgentAttached(name, self._session_id, self._conversation_id))
        if not recap:
            return []
        text = f"{name} starts afresh here. It is sent the messages and calls so far, not results."
        self._conversation.emit(Noticed(text))
        return [{"type": "text", "text": _RECAP.format(recap)}]

    async def _wait(self, reply: "asyncio.Task[Json]", refused: "asyncio.Future[None]") -> None:
        """Wait for the reply or a refusal, and say once if the agent falls silent."""
        has_warned = False
        ends: list[asyncio.Future[Any]] = [reply, refused]
        while not (reply.done() or refused.done()):
            await asyncio.wait(
                ends, timeout=SILENT_SECONDS / 8, return_when=asyncio.FIRST_COMPLETED
            )
            is_silent = time.monotonic() - self._relay.heard_at > SILENT_SECONDS
            if is_silent and not (has_warned or reply.done() or self._relay.has_open_calls):
                has_warned = True
                text = f"{self._profile.name} has said nothing for {SILENT_SECONDS:g} s."
                self._conversation.emit(Noticed(f"{text} Ctrl-C stops it.", Level.WARNING))

    async def _conclude(self, reply: "asyncio.Task[Json]") -> None:
        """Stop the agent if it is still at work, close its calls, and account for the turn."""
        is_stopped = not reply.done()
        if is_stopped:
            await self._cancel(reply)
        result = {} if reply.exception() else reply.result()
        ending = Ending.LOST if reply.exception() else Ending.LEFT_RUNNING
        await self._relay.end_turn(Ending.INTERRUPTED if is_stopped else ending)
        if facts := await self._watch.end():
            self._relay.writer.add_finished(TURN_CHANGES, {}, Result.succeeded("", facts))
        self._report_usage(fields.mapping(result, "usage"))

    async def _cancel(self, reply: "asyncio.Task[Json]") -> None:
        name, self.is_cancelling = self._profile.name, True
        try:
            self._relay.stop_asking()
            self._client.cancel()
            await asyncio.wait([reply], timeout=CANCEL_SECONDS)
            if not reply.done():
                text = f"{name} did not stop, so it was ended. The next prompt starts it again."
                self._conversation.emit(Noticed(text, Level.WARNING))
            if not reply.done() or (
                self._profile.leaves_commands and self._relay.is_a_command_left
            ):
                await self._client.stop()
            await asyncio.wait([reply])
        finally:
            self.is_cancelling = False

    def _report_usage(self, usage: Json) -> None:
        writer, cost_usd = self._relay.writer, None
        total, writer.total_cost_usd = writer.total_cost_usd, None
        if total is not None:  # an agent that was restarted may count from nothing again
            cost_usd = total - self._cost_usd if total >= self._cost_usd else total
            self._cost_usd = total
        names = "inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens"
        input_, output, read, written = (fields.count(usage, name) for name in names)
        # The schema counts cached tokens as input too, but many agents count them apart.
        if fields.count(usage, "totalTokens") == input_ + output:
            input_ = max(input_ - read - written, 0)
        tokens = Usage(input_, output, read, written)
        if cost_usd is not None or tokens != Usage():
            self._conversation.emit(UsageReported(tokens, cost_usd, self._cost_usd))

    def _outcome(self, stop_reason: str) -> Outcome:
        if stop_reason not in ("end_turn", "cancelled"):
            text = f"{self._profile.name} stopped with {stop_reason[:40] or 'no reason'}."
            self._conversation.emit(Noticed(text, Level.WARNING))
        return Outcome.INTERRUPTED if stop_reason == "cancelled" else Outcome.DONE


def _last_session(stored: Sequence[Event], agent: str, conversation_id: str) -> tuple[str, float]:
    """Return the agent's session to resume, and its cost so far. A fork has none of its own."""
    cost_usd = None
    for event in reversed(stored):
        if type(event) is UsageReported and cost_usd is None:
            cost_usd = event.session_cost_usd
        elif type(event) is AgentAttached:
            is_ours = (event.agent, event.conversation_id) == (agent, conversation_id)
            return (event.session_id, cost_usd or 0.0) if is_ours else ("", 0.0)
    return "", 0.0


def _blocks(words: PromptSent | ModelTold, has_images: bool) -> Iterator[Json]:
    yield {"type": "text", "text": words.text}
    for each in words.attachments if isinstance(words, PromptSent) else ():
        yield {"type": "text", "text": f"[The user attached {each.label}]\n{each.text}"}
        for media in each.media if has_images else ():
            if media.is_image:
                yield {"type": "image", "mimeType": media.media_type, "data": media.data}


def _recap(history: History) -> Iterator[str]:
    for message in history.answered().messages:
        for block in message.blocks:
            if isinstance(block, TextBlock):
                yield f"{message.role}: {block.text}"
            elif isinstance(block, CallBlock) and block.name != TURN_CHANGES:
                yield f"call: {block.name} {json.dumps(block.arguments)[:_CALL_CHARACTERS]}"
