"""Gets each response of a turn, and compacts when that is due and would help."""

from attrs import evolve

from agentrepl.agent.budget import LimitReached
from agentrepl.agent.compaction import compact
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.instructions import tell_instructions
from agentrepl.agent.repairs import drop_excess_media, repair
from agentrepl.events import (
    CompactionStarted,
    Level,
    Noticed,
    PromptSent,
    PromptWithdrawn,
    ResponseFinished,
)
from agentrepl.model.protocol import (
    ContainerGone,
    MediaRejected,
    ModelError,
    ModelRequest,
    ThinkingRejected,
    TooLong,
    ToolRefused,
    encode,
)
from agentrepl.model.scrub import scrub
from agentrepl.model.window import BYTES_PER_TOKEN
from agentrepl.tools.server_tools import CODE_EXECUTION

_MAX_IN_A_ROW = 3


class Requester:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._history = conversation.history
        self._window = conversation.setup.window
        self._has_failed = False
        self._responses_since = 0
        self._in_a_row = 0  # compactions that each bought one response at most

    async def next_response(self) -> ResponseFinished:
        """Raises `ModelError`."""
        conversation = self._conversation
        drop_excess_media(conversation)
        if self._is_nearly_full():
            await self._compact_early()
        while True:
            await tell_instructions(conversation)
            request = self._request()
            try:
                response = await conversation.setup.send(request, conversation.emit)
            except (MediaRejected, ThinkingRejected, ContainerGone, ToolRefused) as error:
                repair(conversation, request, error)
            except TooLong as error:
                await self._make_room(error)
            else:
                self._responses_since += 1
                return response

    async def compact(self) -> None:
        self._in_a_row = self._in_a_row + 1 if self._responses_since <= 1 else 1
        self._responses_since = 0
        if self._in_a_row > _MAX_IN_A_ROW:
            raise ModelError(
                f"The context filled up again right after each of {_MAX_IN_A_ROW} compactions",
                "Ask for a smaller step, or choose a model with a larger window.",
            )
        self._conversation.emit(CompactionStarted())
        await compact(self._conversation)

    def _request(self) -> ModelRequest:
        request = self._history.request()
        if any(tool.get("name") == CODE_EXECUTION.name for tool in request.tools):
            return evolve(request, container=self._conversation.container)
        return request

    def _is_nearly_full(self) -> bool:
        history, size, mark = self._history, self._window.tokens, self._window.compacts_at
        if not size or not mark or self._has_failed or history.awaits_server_result:
            return False
        if not history.can_compact or (tokens := history.tokens) < mark:
            return False
        kept = history.tokens_after("")
        return tokens - max(kept, history.tokens_when_compacted) >= size // 10 and kept < size

    async def _compact_early(self) -> None:
        try:
            await self.compact()
        except LimitReached:
            raise
        except ModelError as error:
            self._has_failed = True
            notice = f"Could not compact, so the work goes on as it is. {error.cause}."
            self._conversation.emit(Noticed(notice, Level.WARNING))

    async def _make_room(self, error: TooLong) -> None:
        """Make the next request shorter than the last, or raise."""
        history = self._history
        if history.can_compact and not self._are_prompts_too_long(error):
            await self.compact()
        elif left_over := history.prompts_left_over:
            self._withdraw(left_over)
        elif self._are_prompts_too_long(error):
            raise ModelError(
                f"The prompt alone is too long for {self._conversation.setup.model.name}",
                "Shorten it, or save it to a file and name that.",
            ) from error
        else:
            raise error

    def _are_prompts_too_long(self, error: TooLong) -> bool:
        """Then the history is not to blame, and is not given up for them."""
        whole = self._history.request().size
        prompts = self._history.unanswered
        texts = [p.text for p in prompts] + [each.text for p in prompts for each in p.attachments]
        words = sum(len(encode(scrub(text))) for text in texts)
        counted = error.tokens or whole // BYTES_PER_TOKEN
        kept_tokens = self._history.tokens_after("") * BYTES_PER_TOKEN * counted // whole
        is_over = kept_tokens >= (self._window.tokens or kept_tokens + 1)
        return words > whole // 2 and (is_over or not self._history.can_compact)

    def _withdraw(self, prompts: list[PromptSent]) -> None:
        for prompt in prompts:
            self._conversation.emit(PromptWithdrawn(prompt.seq))
        notice = "To make room, what you sent earlier and was never answered is withdrawn."
        self._conversation.emit(Noticed(notice, Level.WARNING))
