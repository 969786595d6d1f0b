"""The loop: ask the model, run its calls, and go round until it has nothing more to run."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable

from attrs import evolve

from agentrepl.agent import results
from agentrepl.agent.budget import LimitReached, MeteredModel
from agentrepl.agent.call_runner import CallRunner
from agentrepl.agent.compaction import compact
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks.runner import HookRunner
from agentrepl.agent.instructions.library import Library
from agentrepl.agent.system_prompt import SUBAGENT_NOTE
from agentrepl.core.blocks import StopReason
from agentrepl.core.calls import Result
from agentrepl.core.events import (
    CompactionStarted,
    ConversationStarted,
    Level,
    MediaDropped,
    ModelTold,
    Noticed,
    Outcome,
    PromptSent,
    PromptWithdrawn,
    ResponseFinished,
    ThinkingDropped,
)
from agentrepl.core.frozen import frozen
from agentrepl.core.text import scrub
from agentrepl.model.catalog import BYTES_PER_TOKEN
from agentrepl.model.media_limits import over_limits, refused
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
from agentrepl.tools.registry import CODE_EXECUTION

_NO_ROOM = "was taken out here, as a request holds only so many. Read it again if you need it"
_REFUSED = "was taken out here, because the API refused it. Do not read it again as it is"
_CONTAINER_GONE = "The files from earlier code execution have expired. It starts afresh."

Refusal = MediaRejected | ThinkingRejected | ContainerGone | ToolRefused

_MAX_COMPACTIONS_IN_A_ROW = 3

_MAX_IN_A_ROW: dict[str, int] = {StopReason.OUTPUT_LIMIT: 3, StopReason.PAUSED: 10}
_GO_ON = "Your response was cut off at the output limit. Go on from where it stopped."
_RAN_OUT = "[Your last response was cut off because the context was full. Take that step again.]"


@frozen
class LoopResult:
    outcome: Outcome
    answer: str = ""


class AgentLoop:
    """Alternates requests and calls, for the main conversation or for a subagent's."""

    def __init__(
        self, model: MeteredModel, calls: CallRunner, hooks: HookRunner, library: Library
    ) -> None:
        self._model = model
        self._calls = calls
        self._hooks = hooks
        self._library = library

    async def run(
        self, conversation: Conversation, send_queued: Callable[[], Awaitable[None]]
    ) -> Outcome:
        """Run until the model is done and no stop hook objects, or until the user refuses a call.

        `send_queued` is awaited between steps. Raises `ModelError`. After any other exception,
        calls may still be open.
        """
        for times in itertools.count():
            ending = await self._run_steps(conversation, send_queued)
            if ending.outcome is not Outcome.DONE:
                break
            if not await self._hooks.run_stop_hooks(conversation, ending.answer, times):
                break
        return ending.outcome

    async def compact(self, conversation: Conversation, focus: str) -> Outcome:
        """Run a turn that only compacts. Raises `ModelError`."""
        await compact(conversation, self._model, focus)
        return Outcome.DONE

    async def _run_steps(
        self, conversation: Conversation, send_queued: Callable[[], Awaitable[None]]
    ) -> LoopResult:
        """Raises `ModelError`. After any other exception, calls may still be open."""
        unfinished: list[ResponseFinished] = []
        requester = Requester(conversation, self._model, self._library)
        run_subagent = self._run_subagent if conversation.parent_id is None else None
        while True:
            response = await requester.next_response()
            if response.stop_reason == StopReason.TOOL_USE and response.calls:
                unfinished.clear()
                if await self._calls.run_batch(conversation, response, run_subagent):
                    return LoopResult(Outcome.REFUSED)
            elif response.stop_reason == StopReason.WINDOW_FULL:
                unfinished.clear()
                conversation.finish_open_calls(results.not_asked_for(response.stop_reason))
                if not conversation.history.can_compact:
                    raise ModelError("The model's context window is full", "Shorten the prompt.")
                conversation.emit(ModelTold(_RAN_OUT))
                await requester.compact()
            elif response.stop_reason in _MAX_IN_A_ROW:
                unfinished.append(response)
                _prepare_to_go_on(conversation, response, len(unfinished))
            else:
                _conclude(conversation, response)
                answer = "".join(part.text for part in (*unfinished, response))
                return LoopResult(Outcome.DONE, answer)
            is_paused = response.stop_reason == StopReason.PAUSED
            if not is_paused and not conversation.history.awaits_server_result:
                await send_queued()

    async def _run_subagent(
        self, parent: Conversation, call_id: str, prompt: str, task: str
    ) -> Result:
        if not prompt.strip():
            return Result.failed("A subagent needs a prompt.", "empty prompt")
        child = parent.for_subagent(call_id, task)
        system = f"{parent.history.request().system}\n\n{SUBAGENT_NOTE}"
        child.start(system, parent.history.system_instructions)
        child.emit(PromptSent(prompt))
        try:
            ending = await self._run_steps(child, send_queued=lambda: asyncio.sleep(0))
        except ModelError as error:
            return Result.failed(f"The subagent failed: {error}", error.cause)
        except asyncio.CancelledError:
            child.finish_open_calls(results.NOT_STARTED)
            raise
        finally:
            child.finish_open_calls(results.ABANDONED)
        return (
            results.SUBAGENT_REFUSED
            if ending.outcome is Outcome.REFUSED
            else Result.succeeded(ending.answer)
        )


def _prepare_to_go_on(conversation: Conversation, response: ResponseFinished, times: int) -> None:
    is_cut = response.stop_reason == StopReason.OUTPUT_LIMIT
    conversation.finish_open_calls(
        results.CUT_OFF if is_cut else results.not_asked_for(response.stop_reason)
    )
    if times > _MAX_IN_A_ROW[response.stop_reason]:
        what = "reached its output limit" if is_cut else "paused"
        raise ModelError(f"The model {what} {times} times in a row", "Ask for a smaller step.")
    if is_cut and not response.calls:
        conversation.emit(Noticed("The response reached the output limit. Asking for the rest."))
        conversation.emit(ModelTold(_GO_ON))


def _conclude(conversation: Conversation, response: ResponseFinished) -> None:
    conversation.finish_open_calls(results.not_asked_for(response.stop_reason))
    if response.stop_reason not in (
        StopReason.END_TURN,
        StopReason.STOP_SEQUENCE,
        StopReason.TOOL_USE,
    ):
        conversation.emit(Noticed(f"The model stopped with {response.stop_reason}.", Level.WARNING))
    elif not response.text.strip() and not response.calls:
        conversation.emit(Noticed("The model ended its turn without an answer."))


class Requester:
    def __init__(self, conversation: Conversation, model: MeteredModel, library: Library) -> None:
        self._conversation = conversation
        self._model = model
        self._library = library
        self._history = conversation.history
        self._window = model.window
        self._has_failed = False
        self._responses_since = 0
        self._in_a_row = 0  # compactions that each bought one response at most

    async def next_response(self) -> ResponseFinished:
        """Raises `ModelError`."""
        conversation = self._conversation
        self._drop_excess_media()
        if self._is_nearly_full():
            await self._compact_early()
        while True:
            await self._update_instructions()
            request = self._request()
            try:
                response = await self._model.send(request, conversation.emit)
            except (MediaRejected, ThinkingRejected, ContainerGone, ToolRefused) as error:
                _repair(conversation, request, error)
            except TooLong as error:
                await self._make_room(error)
            else:
                self._responses_since += 1
                return response

    async def compact(self) -> None:
        self._in_a_row = self._in_a_row + 1 if self._responses_since <= 1 else 1
        self._responses_since = 0
        if self._in_a_row > _MAX_COMPACTIONS_IN_A_ROW:
            raise ModelError(
                "The context filled up again right after each of "
                f"{_MAX_COMPACTIONS_IN_A_ROW} compactions",
                "Ask for a smaller step, or choose a model with a larger window.",
            )
        self._conversation.emit(CompactionStarted())
        await compact(self._conversation, self._model)

    def _request(self) -> ModelRequest:
        request = self._history.request()
        if any(tool.get("name") == CODE_EXECUTION.name for tool in request.tools):
            return evolve(request, container=self._conversation.container)
        return request

    def _drop_excess_media(self) -> None:
        conversation = self._conversation
        if positions := over_limits(self._history.request(), self._window.tokens):
            conversation.emit(MediaDropped(positions, _NO_ROOM))
            which = _some(positions)
            notice = f"The model no longer sees the oldest {which}: the API takes no more."
            conversation.emit(Noticed(notice))

    async def _update_instructions(self) -> None:
        conversation, history = self._conversation, self._history
        request = history.request()
        if history.awaits_server_result or request.messages[-1].role != "user":
            return
        visited, searched = conversation.visited, conversation.searched
        visited.add(conversation.state.cwd)
        files = visited & conversation.state.seen.keys()
        folders = (visited - files) | {file.parent for file in files}
        if is_new_task := bool(history.unanswered) or not history.can_compact:
            searched.clear()
        elif folders <= searched:
            visited -= files
            return
        updates = await self._library.updates(
            history.instructions,
            visited,
            is_main=conversation.parent_id is None,
            is_new_task=is_new_task,
        )
        searched |= folders
        for event in updates:
            conversation.emit(event)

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
                f"The prompt alone is too long for {self._model.name}",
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


def _repair(conversation: Conversation, request: ModelRequest, error: Refusal) -> None:
    """Raises the error if the request holds nothing to blame for it."""
    match error:
        case MediaRejected() if positions := refused(request, error.blocks):
            conversation.emit(MediaDropped(positions, _REFUSED))
            which = "an " * (len(positions) == 1) + _some(positions)
            conversation.emit(Noticed(f"Going on without {which}. {error.cause}.", Level.WARNING))
        case ThinkingRejected() if conversation.history.has_thinking:
            conversation.emit(ThinkingDropped())
        case ContainerGone() if request.container:
            conversation.container = ""
            conversation.emit(Noticed(_CONTAINER_GONE, Level.WARNING))
        case ToolRefused() if any(tool.get("name") == error.tool for tool in request.tools):
            _drop_tool(conversation, request, error)
        case _:
            raise error


def _drop_tool(conversation: Conversation, request: ModelRequest, error: ToolRefused) -> None:
    conversation.stop_offering(error.tool)
    kept = tuple(tool for tool in request.tools if tool.get("name") != error.tool)
    root = str(conversation.workspace.root)
    conversation.emit(ThinkingDropped())  # its signatures cover the tools
    versions = conversation.history.system_instructions
    conversation.emit(ConversationStarted(root, request.system, kept, instructions=versions))
    notice = (
        f"Going on without {error.tool}. {error.cause}. "
        f"To leave it out from the start, set {error.tool} = false under [api]."
    )
    conversation.emit(Noticed(notice, Level.WARNING))


def _some(positions: tuple[int, ...]) -> str:
    return "image or PDF" if len(positions) == 1 else f"{len(positions)} images or PDFs"
