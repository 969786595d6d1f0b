"""Gets the model's next response, making room or repairing the history until the API takes it."""

import time

from attrs import evolve

from agentrepl.agent.budget import LimitReached
from agentrepl.agent.calls.sandbox import ConversationSandbox
from agentrepl.agent.context.cache_misses import CACHE_SECONDS
from agentrepl.agent.context.clearing import Thresholds, batch_room, clearable, clip_length
from agentrepl.agent.context.compaction import compact
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks.lifecycle import around_compaction
from agentrepl.agent.hooks.runner import HookRunner
from agentrepl.agent.instructions.library import InstructionLibrary
from agentrepl.agent.metered_model import RAISE_CONTEXT, MeteredModel
from agentrepl.core.blocks import StopReason, TextBlock, is_thinking
from agentrepl.core.events import (
    CompactionStarted,
    ConversationStarted,
    Level,
    MediaDropped,
    Noticed,
    PromptSent,
    PromptWithdrawn,
    ResponseFinished,
    ResultsClipped,
    ResultsLeftOut,
    ThinkingDropped,
)
from agentrepl.core.humanize import plural
from agentrepl.core.text import scrub
from agentrepl.model.catalog import BYTES_PER_TOKEN
from agentrepl.model.media_limits import over_limits, refused
from agentrepl.model.protocol import (
    ContainerGone,
    MediaRejected,
    ModelError,
    SchemaRejected,
    ThinkingRejected,
    TooLong,
    ToolRefused,
)
from agentrepl.model.request import ModelRequest, json_bytes
from agentrepl.tools.registry import CODE_EXECUTION

_NO_ROOM = "was taken out here, as a request holds only so many. Read it again if you need it"
_REFUSED = "was taken out here, because the API refused it. Do not read it again as it is"
_CONTAINER_GONE = "The files from earlier code execution have expired. It starts afresh."

_THRESHOLDS = Thresholds()
_WHEN_FULL = Thresholds(recent_responses=2)  # a summary would keep less still
_MOST_NAMED = 10
_MAX_COMPACTIONS_IN_A_ROW = 3


class Requester:
    """Makes the requests of one run of the loop, and bounds how often they compact."""

    def __init__(
        self,
        conversation: Conversation,
        model: MeteredModel,
        library: InstructionLibrary,
        hooks: HookRunner,
        sandbox: ConversationSandbox,
    ) -> None:
        self._hooks = hooks
        self._conversation = conversation
        self._model = model
        self._library = library
        self._sandbox = sandbox
        self._history = conversation.history
        self._window = model.window
        self._has_compaction_failed = False
        self._responses_since_compaction = 0
        self._in_a_row = 0  # compactions that each bought one response at most

    async def next_response(self) -> ResponseFinished:
        """Request a response, and return it once it has been emitted. Raises `ModelError`."""
        await self._model.look_up()
        self._fit_to_window()
        self._conversation.settle_context()
        self._clear_if_worthwhile()
        self._drop_excess_media()
        if self._is_nearly_full():
            await self._compact_early()
        self._clip_batch()
        response = await self._send(None)
        if _is_all_thinking(response) and (highest := self._model.highest_output_tokens):
            notice = f"Thinking filled the output limit. Trying once more with {highest:,} tokens."
            self._conversation.emit(Noticed(notice))
            response = await self._send(highest)
        if _is_all_thinking(response):
            raise ModelError(
                "The model's thinking filled its output limit",
                "Lower the /effort, or ask for a smaller step.",
            )
        self._responses_since_compaction += 1
        return response

    async def _send(self, max_tokens: int | None) -> ResponseFinished:
        conversation = self._conversation
        while True:
            await self._update_instructions()
            request = evolve(self._request(), max_tokens=max_tokens)
            try:
                return await self._model.send(request, conversation.emit)
            except TooLong as error:
                if not self._fit_to_window():
                    await self._make_room(error)
                    self._clip_batch()
            except ModelError as error:
                _repair(conversation, request, error)

    def _fit_to_window(self) -> bool:
        """Fit the tools and the results to the window, and return whether the request changed."""
        history, window = self._history, self._window.tokens
        if not history.fit_to(window):
            return False
        if (tools := history.request().tools) != history.tools and not self._conversation.parent_id:
            kept = {tool.get("name") for tool in tools}
            gone = [tool["name"] for tool in history.tools if tool.get("name") not in kept]
            named = ", ".join(gone) if len(gone) <= _MOST_NAMED else f"{len(gone)} tools"
            without = f", and goes without {named}" if gone else ""
            notice = f"To fit a window of {window:,} tokens, the model is told less of its tools"
            advice = f" {RAISE_CONTEXT}" * (window != self._window.cut_at)  # or it was just said
            self._conversation.emit(Noticed(f"{notice}{without}.{advice}", Level.WARNING))
        return True

    async def compact(self) -> None:
        """Compact the history. Raises `ModelError`, also if that has stopped making room."""
        is_in_a_row = self._responses_since_compaction <= 1
        self._in_a_row = self._in_a_row + 1 if is_in_a_row else 1
        self._responses_since_compaction = 0
        if self._in_a_row > _MAX_COMPACTIONS_IN_A_ROW:
            raise ModelError(
                "The context filled up again right after each of "
                f"{_MAX_COMPACTIONS_IN_A_ROW} compactions",
                "Ask for a smaller step, or choose a model with a larger window.",
            )
        self._conversation.emit(CompactionStarted())
        async with around_compaction(self._hooks, self._conversation, "auto"):
            await compact(self._conversation, self._model, keeps_recent=self._in_a_row == 1)

    def _clearable(self, thresholds: Thresholds) -> dict[str, int]:
        if not self._model.settings.clear_results:
            return {}
        return clearable(self._history, self._window.tokens, thresholds)

    def _clear_if_worthwhile(self) -> None:
        """Clear old results if that saves money, or makes enough room to put off a summary."""
        history, size, mark = self._history, self._window.tokens, self._window.compacts_at
        tokens, cached_at = history.tokens, history.cached_at
        if size and mark and tokens >= mark:
            results = self._clearable(_WHEN_FULL)
            if tokens - sum(results.values()) + size // 10 <= mark:
                self._clear(results)
                return
        seconds = CACHE_SECONDS[self._model.settings.cache_ttl]
        is_cached = cached_at is not None and time.time() - cached_at < seconds
        if not _THRESHOLDS.are_met(tokens, tokens, is_cached=is_cached):
            return  # even clearing everything would not pay
        results = self._clearable(_THRESHOLDS)
        if _THRESHOLDS.are_met(sum(results.values()), tokens, is_cached=is_cached):
            self._clear(results)

    def _clear(self, results: dict[str, int]) -> None:
        conversation = self._conversation
        conversation.emit(ResultsLeftOut(tuple(results), is_automatic=True))
        conversation.settle_context()
        what = f"{plural(len(results), 'old result')} (about {sum(results.values()):,} tokens)"
        advice = "" if conversation.parent_id else " /context can put any back."
        conversation.emit(Noticed(f"Cleared {what} from the context.{advice}"))

    def _clip_batch(self) -> None:
        """Clip the newest results to the room that is left."""
        if (most := clip_length(self._history, self._window.tokens)) is None:
            return
        clipped = [block.answered_id for block in self._history.batch if len(block.text) > most]
        self._conversation.emit(ResultsClipped(most))
        self._conversation.forget_reads(clipped)
        what = plural(len(clipped), "result")
        notice = f"For lack of room, the model sees only the start and end of {what}."
        self._conversation.emit(Noticed(notice, Level.WARNING))

    def _request(self) -> ModelRequest:
        request = self._history.request()
        if any(tool.get("name") == CODE_EXECUTION.name for tool in request.tools):
            return evolve(request, container=self._conversation.container)
        return request

    def _drop_excess_media(self) -> None:
        conversation = self._conversation
        limits = self._window.tokens, self._model.max_request_bytes
        if positions := over_limits(self._history.request(), *limits):
            conversation.emit(MediaDropped(positions, _NO_ROOM))
            which = _count_media(positions)
            notice = f"The model no longer sees the oldest {which}: the API takes no more."
            conversation.emit(Noticed(notice))

    async def _update_instructions(self) -> None:
        """Tell the model of instructions that have changed, or that apply where it has worked."""
        conversation, history = self._conversation, self._history
        request = history.request()
        if history.awaits_server_result or request.messages[-1].role != "user":
            return
        conversation.list_mcp_servers()
        await self._sandbox.tell_model(conversation)
        await conversation.seen_files.tell_model(conversation.emit)
        visited, searched = conversation.visited, conversation.searched
        visited.add(conversation.state.cwd)
        files = visited & conversation.state.seen.keys()
        folders = (visited - files) | {file.parent for file in files}
        if self._library.has_path_rules:
            folders |= files
        if is_new_task := bool(history.unanswered) or history.is_fresh:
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
        """Say whether the window is nearly full, and compacting would free enough of it."""
        history, size, mark = self._history, self._window.tokens, self._window.compacts_at
        if not size or not mark or self._has_compaction_failed or history.awaits_server_result:
            return False
        if not history.can_compact or (tokens := history.tokens) < mark:
            return False
        batch, room = batch_room(history, size)
        tokens -= max(batch - room, 0)  # which is clipped in any case
        kept = history.tokens_after("")
        freed = tokens - max(kept, history.tokens_when_compacted)
        return tokens >= mark and freed >= size // 10 and kept < size

    async def _compact_early(self) -> None:
        try:
            await self.compact()
        except LimitReached:
            raise
        except ModelError as error:
            self._has_compaction_failed = True
            notice = f"Could not compact, so the work goes on as it is. {error.cause}."
            self._conversation.emit(Noticed(notice, Level.WARNING))

    async def _make_room(self, error: TooLong) -> None:
        """Make the next request shorter than the last, or raise."""
        history = self._history
        if history.can_compact and not self._are_prompts_too_long(error):
            results = self._clearable(_WHEN_FULL)
            if sum(results.values()) > history.tokens // 3:
                self._clear(results)
            else:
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
        """Say whether the new prompts are to blame. The history is not given up for them."""
        whole = self._history.request().size
        prompts = self._history.unanswered
        texts = [p.text for p in prompts] + [each.text for p in prompts for each in p.attachments]
        words = sum(len(json_bytes(scrub(text))) for text in texts)
        counted = error.tokens or whole // BYTES_PER_TOKEN
        kept_tokens = self._history.tokens_after("") * BYTES_PER_TOKEN * counted // whole
        is_over = kept_tokens >= (self._window.tokens or kept_tokens + 1)
        return words > whole // 2 and (is_over or not self._history.can_compact)

    def _withdraw(self, prompts: list[PromptSent]) -> None:
        for prompt in prompts:
            self._conversation.emit(PromptWithdrawn(prompt.seq))
        notice = "To make room, what you sent earlier and was never answered is withdrawn."
        self._conversation.emit(Noticed(notice, Level.WARNING))


def _is_all_thinking(response: ResponseFinished) -> bool:
    """Say whether a response was cut off with nothing to go on from."""
    return response.stop_reason == StopReason.OUTPUT_LIMIT and all(
        is_thinking(block) or (isinstance(block, TextBlock) and not block.text.strip())
        for block in response.blocks
    )


def _repair(conversation: Conversation, request: ModelRequest, error: ModelError) -> None:
    """Take out what the API objected to. Raise the error if the request holds no such thing."""
    names = [tool.get("name", "") for tool in request.tools]
    match error:
        case MediaRejected() if positions := refused(request, error.blocks):
            conversation.emit(MediaDropped(positions, _REFUSED))
            which = "an " * (len(positions) == 1) + _count_media(positions)
            conversation.emit(Noticed(f"Going on without {which}. {error.cause}.", Level.WARNING))
        case ThinkingRejected() if conversation.history.has_thinking:
            conversation.emit(ThinkingDropped())
        case ContainerGone() if request.container:
            conversation.container = ""
            conversation.emit(Noticed(_CONTAINER_GONE, Level.WARNING))
        case ToolRefused() if error.tool in names:
            advice = f" To leave it out from the start, set {error.tool} = false under [api]."
            _drop_tool(conversation, error.tool, f"{error.cause}.{advice}")
        case SchemaRejected(tool=int(position)) if position < len(names):
            _drop_tool(conversation, names[position], f"{error.cause}.")
        case SchemaRejected(tool=str(name)) if name in names:
            _drop_tool(conversation, name, f"{error.cause}.")
        case _:
            raise error


def _drop_tool(conversation: Conversation, name: str, why: str) -> None:
    conversation.stop_offering(name)
    history, root = conversation.history, str(conversation.workspace.root)
    kept = tuple(tool for tool in history.tools if tool.get("name") != name)
    conversation.emit(ThinkingDropped())  # its signatures cover the tools
    system, versions = history.request().system, history.system_instructions
    conversation.emit(ConversationStarted(root, system, kept, instructions=versions))
    conversation.emit(Noticed(f"Going on without {name}. {why}", Level.WARNING))


def _count_media(positions: tuple[int, ...]) -> str:
    return "image or PDF" if len(positions) == 1 else f"{len(positions)} images or PDFs"
