"""Emits an agent's words and calls as responses, the form in which our log and screen know them."""

import os

from agentrepl.agent.conversation import Conversation
from agentrepl.core.blocks import ContentBlock, StopReason, TextBlock, ThinkingBlock, ToolUseBlock
from agentrepl.core.calls import Call, Result
from agentrepl.core.events import (
    CallDelta,
    CallFinished,
    ResponseFinished,
    TextDelta,
    ThinkingDelta,
    Usage,
)
from agentrepl.core.json_data import Json


class RowWriter:
    """Makes a response of each run of text or thinking, and of each call."""

    def __init__(self, conversation: Conversation) -> None:
        self.context_tokens = 0
        self.context_window: int | None = None
        self.last_answer = ""
        self._emit = conversation.emit
        self._id = ""
        self._pieces: list[str] = []
        self._source: tuple[bool, str] = False, ""  # whether they are thinking, and their message

    def stream(self, text: str, message_id: str, *, is_thinking: bool) -> None:
        if (is_thinking, message_id) != self._source:
            self.flush()
        self._id, self._source = self._id or _new_id(), (is_thinking, message_id)
        self._pieces.append(text)
        self._emit((ThinkingDelta if is_thinking else TextDelta)(self._id, 0, text))

    def flush(self) -> None:
        """Finish the text that is streaming, if any is."""
        if self._pieces:
            text, response_id, is_thinking = "".join(self._pieces), self._id, self._source[0]
            self._pieces, self._id = [], ""
            self.last_answer = self.last_answer if is_thinking else text
            self._respond(response_id, (ThinkingBlock if is_thinking else TextBlock).of(text))

    def begin_call(self, call_id: str, name: str) -> None:
        """Show a row for a call whose arguments are not known yet."""
        self.flush()
        self._emit(CallDelta(f"for_{call_id}", 0, call_id, name, ""))

    def add_call(self, call: Call) -> None:
        self.flush()
        self._respond(f"for_{call.id}", ToolUseBlock.of(call.id, call.name, call.arguments))

    def add_finished(self, name: str, arguments: Json, result: Result) -> None:
        """Add a row for something that was no call to the agent."""
        call = Call(_new_id(), name, arguments)
        self.add_call(call)
        self._emit(CallFinished(call.id, result))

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
