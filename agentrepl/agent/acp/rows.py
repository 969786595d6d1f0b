"""Emits an agent's words and calls as responses, the form in which our log and screen know them."""

import asyncio
import os

from agentrepl.agent.acp.log_masker import LogMasker
from agentrepl.agent.acp.profiles import Profile
from agentrepl.agent.conversation import Conversation
from agentrepl.core.blocks import ContentBlock, StopReason, TextBlock, ThinkingBlock, ToolUseBlock
from agentrepl.core.calls import Call, Result
from agentrepl.core.events import (
    CallDelta,
    CallFinished,
    Noticed,
    ResponseFinished,
    TextDelta,
    ThinkingDelta,
    Usage,
)
from agentrepl.core.json_data import Json, at
from agentrepl.store.importers import fields

_QUIET_SECONDS = 1.0  # after which what an agent says between turns is taken as whole


class RowWriter:
    """Makes a response of each run of text or thinking, and of each call."""

    def __init__(self, conversation: Conversation, profile: Profile, masker: LogMasker) -> None:
        self.total_cost_usd: float | None = None  # of the agent's session
        self.context_tokens = 0
        self.context_window: int | None = None
        self.last_answer = ""
        self._emit = conversation.emit
        self._profile = profile
        self._masker = masker
        self._plan: list[Json] = []
        self._aside: list[str] = []
        self._aside_timer: asyncio.TimerHandle | None = None
        self._id = ""
        self._pieces: list[str] = []
        self._source: tuple[bool, str] = False, ""  # whether they are thinking, and their message

    def on_update(self, update: Json, *, is_in_turn: bool) -> None:
        """Take any update but a call's."""
        kind, text = update["sessionUpdate"], fields.prose(update.get("content"))
        has_words = bool(text) and not text.lstrip().startswith(self._profile.chatter)
        if kind == "usage_update":
            self._on_usage(update)
        elif kind == "plan" and is_in_turn:
            self._on_plan(fields.items(update, "entries"))
        elif kind in ("agent_message_chunk", "agent_thought_chunk") and has_words and is_in_turn:
            message_id = fields.text(update, "messageId")
            self._stream(text, message_id, is_thinking=kind == "agent_thought_chunk")
        elif kind == "agent_message_chunk" and has_words:
            self._keep_aside(text)

    def flush(self) -> None:
        """Finish the text that is streaming, if any is."""
        if self._pieces:
            text, response_id, is_thinking = "".join(self._pieces), self._id, self._source[0]
            self._pieces, self._id = [], ""
            self.last_answer = self.last_answer if is_thinking else text
            text = self._masker.masked(text)
            self._respond(response_id, (ThinkingBlock if is_thinking else TextBlock).of(text))

    def begin_call(self, call_id: str, name: str) -> None:
        """Show a row for a call whose arguments are not known yet."""
        self.flush()
        self._emit(CallDelta(f"for_{call_id}", 0, call_id, name, ""))

    def add_call(self, call: Call) -> None:
        self.flush()
        arguments = self._masker.masked(call.arguments)
        self._respond(f"for_{call.id}", ToolUseBlock.of(call.id, call.name, arguments))

    def add_finished(self, name: str, arguments: Json, result: Result) -> None:
        """Add a row for something that was no call to the agent."""
        call = Call(_new_id(), name, arguments)
        self.add_call(call)
        result = self._masker.new_redactor().masked_result(result, is_from_files=False)
        self._emit(CallFinished(call.id, result))

    def show_aside(self) -> None:
        """Show what the agent has said between turns, as when a background command ended."""
        if self._aside_timer:
            self._aside_timer.cancel()
        text, self._aside = self._masker.masked("".join(self._aside).strip()), []
        if text:
            line = f"{self._profile.name}, between turns: {fields.first_line(text)}"
            self._emit(Noticed(line, detail=text if text not in line else ""))

    def _stream(self, text: str, message_id: str, *, is_thinking: bool) -> None:
        if (is_thinking, message_id) != self._source:
            self.flush()
        self._id, self._source = self._id or _new_id(), (is_thinking, message_id)
        self._pieces.append(text)
        self._emit((ThinkingDelta if is_thinking else TextDelta)(self._id, 0, text))

    def _keep_aside(self, text: str) -> None:
        self._aside.append(text)
        if self._aside_timer:
            self._aside_timer.cancel()
        self._aside_timer = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self.show_aside)

    def _on_usage(self, update: Json) -> None:
        self.context_tokens = fields.count(update, "used") or self.context_tokens
        self.context_window = fields.count(update, "size") or None
        amount = at(update, "cost", "amount")
        if type(amount) in (int, float) and fields.text(update, "cost", "currency") == "USD":
            self.total_cost_usd = float(min(max(amount, 0), 1e9))

    def _on_plan(self, entries: list[Json]) -> None:
        todos: list[Json] = [
            {key: fields.text(e, key) for key in ("content", "status")} for e in entries
        ]
        if todos != self._plan:
            self._plan = todos
            self.add_finished("todo_write", {"todos": todos}, Result.succeeded(""))

    def _respond(self, response_id: str, block: ContentBlock) -> None:
        self._emit(
            ResponseFinished(
                response_id,
                (block,),
                StopReason.RELAYED,
                usage=Usage(self.context_tokens),
                context_window=self.context_window,
            )
        )


def _new_id() -> str:
    return f"acp_{os.urandom(8).hex()}"
