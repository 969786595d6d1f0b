"""Folds a conversation's durable events into the request that comes next.

Whatever the events were, `request()` is one that the provider takes. Messages are only added,
unless an event says otherwise or a summary replaces them all, since a provider's cache and its
signatures both cover all that came before.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from itertools import filterfalse

from attrs import evolve

from agentrepl.core.blocks import (
    ContentBlock,
    MediaBlock,
    ServerToolUseBlock,
    StopReason,
    TextBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserOutputBlock,
    is_thinking,
)
from agentrepl.core.calls import Result, Status
from agentrepl.core.events import (
    Attachment,
    CallFinished,
    CallStarted,
    Compacted,
    ContextEdited,
    ConversationStarted,
    Event,
    MediaDropped,
    ModelTold,
    PromptSent,
    PromptWithdrawn,
    ResponseFinished,
    ResultsClipped,
    ResultsLeftOut,
    ResultsPutBack,
    ThinkingDropped,
    TurnEnded,
)
from agentrepl.core.json_data import Json
from agentrepl.core.text import scrub, scrub_json
from agentrepl.model.catalog import BYTES_PER_TOKEN
from agentrepl.model.fitting import SMALL_WINDOW_TOKENS, fit_results, fit_tools
from agentrepl.model.media_limits import MediaFilter
from agentrepl.model.request import Message, ModelRequest, size_of
from agentrepl.model.result_ledger import ResultLedger, results_in, text_of

_INTERRUPTED = StopReason.INTERRUPTED  # a look-up in an enum is slow, for each stored response
_NO_RESULT = Result(Status.INTERRUPTED, "This call has no result. It may or may not have run.")
_BEFORE_SUMMARY = "[To make room, the conversation so far was replaced with your summary of it.]"
_AFTER_SUMMARY = """\
[End of the summary. Read a file again before you change it. If a message from the user follows, \
act on it; otherwise carry on with the request in hand, without remarking on the summary.]"""
_BEFORE_KEPT = "[The last messages that the summary covers follow, as they were.]"


class HistoryRules:
    """Says what a provider demands of a history. These defaults demand nothing."""

    def max_request_bytes(self) -> int | None:
        """Return the size that a request must keep under, if that is less than usual."""
        return None

    def can_send(self, block: ContentBlock) -> bool:
        """Return whether a block of a response may be sent back."""
        return True

    def after_edit(self, messages: Sequence[Message]) -> list[Message]:
        """Return what is still valid of messages in which something already sent has changed."""
        return list(messages)

    def abandon_server_calls(
        self, messages: Sequence[Message], call_ids: Collection[str]
    ) -> list[Message]:
        """Return the messages as they must be now that these calls will never get a result."""
        return list(messages)


class History:
    """Holds the main conversation's messages, or those of the subagent of call `parent_id`."""

    def __init__(self, rules: HistoryRules, parent_id: str | None = None) -> None:
        self.has_started = False
        self.starts_with_summary = False  # as the first block of the first message
        self.notes: list[ModelTold] = []  # all that a response has followed, compacted or not
        self.prompts_in_hand: list[str] = []  # those of this turn that a response has followed
        self.last_command: Attachment | None = None  # the last that a response has followed
        self.ledger = ResultLedger()
        self.is_fresh = True  # no response has come since the start, or since the summary
        # When the last response came, or None if the provider's cache has been given up since.
        self.cached_at: float | None = None
        self.tokens_when_compacted = 0  # the size right after the last compaction
        self.system_instructions: Mapping[str, str] = {}  # versions in the system prompt
        self._notes_compacted = 0  # how many of the `notes` a summary has replaced
        self._rules = rules
        self._parent_id = parent_id
        self._system = ""
        self.tools: tuple[Json, ...] = ()  # whole, though a small window may get less
        self._sent_tools: tuple[Json, ...] = ()
        self._small_window_tokens: int | None = None
        self._messages: list[Message] = []
        # The user's message stays open, as results and words, until a response follows it.
        self._results: dict[str, Result | None] = {}
        self._words: list[PromptSent | ModelTold] = []
        self._open_server_calls: set[str] = set()
        self._last_turn_ended = 0  # a seq
        self._open_cache: list[Message] | None = None  # as it was last built
        self._counted: tuple[int, int] | None = None  # the API's tokens for so many messages

    @property
    def has_thinking(self) -> bool:
        return any(
            message.provider_state or any(map(is_thinking, message.blocks))
            for message in self._messages
        )

    @property
    def awaits_server_result(self) -> bool:
        """Return whether the next response owes the result of a server's call.

        New words would cost that call.
        """
        return bool(self._open_server_calls)

    @property
    def can_compact(self) -> bool:
        return bool(self._messages)

    @property
    def unanswered(self) -> list[PromptSent]:
        """Return the prompts that no response has followed."""
        return [words for words in self._words if isinstance(words, PromptSent)]

    @property
    def prompts_left_over(self) -> list[PromptSent]:
        """Return the prompts of earlier turns that no response has followed."""
        return [prompt for prompt in self.unanswered if prompt.seq < self._last_turn_ended]

    @property
    def instructions(self) -> dict[str, str]:
        """Return the latest version that the next request has of each source of instructions."""
        versions = dict(self.system_instructions)
        for note in (*self.notes[self._notes_compacted :], *self._words):
            if isinstance(note, ModelTold):
                versions.update(note.instructions)
        return versions

    def latest_note(self, kind: str) -> str:
        """Return the text of the last note of a kind that the next request has, or ""."""
        told = reversed((*self.notes[self._notes_compacted :], *self._words))
        return next((n.text for n in told if isinstance(n, ModelTold) and n.kind == kind), "")

    @property
    def is_counted(self) -> bool:
        """Return whether `tokens` rests on a count by the API."""
        return self._counted is not None

    @property
    def tokens(self) -> int:
        """Return the API's last count, if there is one, plus an estimate for what came since."""
        request = self.request()
        if self._counted is None:
            return request.size // BYTES_PER_TOKEN
        tokens, messages = self._counted
        return tokens + size_of(request.messages[messages:]) // BYTES_PER_TOKEN

    @property
    def batch(self) -> list[ToolResultBlock | UserOutputBlock]:
        """Return the results that no response has followed."""
        return list(results_in(self._open_message()))

    def is_sent(self, call_id: str) -> bool:
        """Return whether the next request holds all the text of this call's result.

        A result that points to that one, in place of repeating it, must name it in `refers_to`.
        """
        ledger = self.ledger
        if call_id not in ledger.held or call_id in ledger.left_out:
            return False
        blocks = results_in(reversed(self.request().messages))
        sent = next((block.text for block in blocks if block.answered_id == call_id), None)
        return sent == text_of(ledger.results[call_id])

    def after(self, event: Compacted | ContextEdited | ResultsClipped) -> "History":
        """Return a copy as this event would leave it, to be measured or sent."""
        history = copy(self)
        history.ledger = copy(self.ledger)
        history.apply(evolve(event, parent_id=self._parent_id))
        return history

    def tokens_after(self, summary: str, kept_responses: int = 0) -> int:
        """Estimate the size of this history, were it compacted now."""
        return self.after(Compacted(summary, kept_responses=kept_responses)).tokens

    def answered(self) -> ModelRequest:
        """Return what a summary would replace: all but the words that no response has followed."""
        history = copy(self)
        history._words, history._open_cache = [], None
        history._abandon_server_calls()
        return history.request()

    def request(self) -> ModelRequest:
        """Return the request that comes next."""
        return ModelRequest(
            self._system, self._sent_tools, (*self._messages, *self._open_message())
        )

    def fit_to(self, window_tokens: int | None) -> bool:
        """Fit the tools and the results to a window from now on. Return whether any changed."""
        small = window_tokens if window_tokens and window_tokens < SMALL_WINDOW_TOKENS else None
        if small == self._small_window_tokens:
            return False
        before = self.request()
        self._small_window_tokens, self._open_cache = small, None
        self._sent_tools, messages = self._fitted_tools(), list(map(self._fitted, self._messages))
        if (self._sent_tools, messages) != (before.tools, self._messages):
            self._replace(messages)
        return self.request() != before

    def _fitted_tools(self) -> tuple[Json, ...]:
        window = self._small_window_tokens
        return fit_tools(self.tools, window) if window else self.tools

    def _fitted(self, message: Message) -> Message:
        window = self._small_window_tokens
        return fit_results(message, window) if window else message

    def apply(self, event: Event) -> None:
        """Take in the next event. One of another agent's history is passed over."""
        if event.parent_id != self._parent_id or type(event) is CallStarted:
            return
        if type(event) is not ResponseFinished:
            self._open_cache = None
        match event:
            case ResponseFinished():
                self._add_response(event)
            case CallFinished() if self._results.get(event.call_id, _NO_RESULT) is None:
                self._results[event.call_id] = event.result
                self.ledger.add(event.call_id, event.result)
            case ConversationStarted():
                self.has_started, self.system_instructions = True, event.instructions
                self._system, self.tools = scrub(event.system), tuple(scrub_json(event.tools))
                self._sent_tools, self.cached_at = self._fitted_tools(), None
            case PromptSent() | ModelTold() if _word_blocks(event):
                self._abandon_server_calls()
                self._words.append(event)
                if isinstance(event, ModelTold) and event.call_id:
                    self.ledger.add(event.call_id, Result.succeeded(event.text))
            case PromptWithdrawn():
                self._words = [words for words in self._words if words.seq != event.prompt_seq]
            case TurnEnded():
                self.prompts_in_hand, self._last_turn_ended = [], event.seq
            case _:
                self._revise(event)

    def _revise(self, event: Event) -> None:
        """Apply an event that changes what is there already."""
        match event:
            case ThinkingDropped():
                self._messages, self.cached_at = without_thinking(self._messages), None
            case ResultsLeftOut():
                self.ledger.leave_out(event)
            case ResultsPutBack():
                self.ledger.put_back(event.call_ids)
            case ContextEdited():
                self._edit()
            case ResultsClipped():
                self._clip(event.most_characters)
            case MediaDropped():
                self._drop_media(MediaFilter(event))
            case Compacted():
                self._compact(event)

    def _replace(self, messages: Sequence[Message]) -> None:
        """Take on messages in which something already sent has changed."""
        self._messages, self._counted = self._rules.after_edit(messages), None
        self.cached_at = None

    def _rewritten(self, messages: Iterable[Message], call_ids: set[str]) -> list[Message]:
        return [
            message
            if (new := self.ledger.rewritten(message, call_ids)) is message
            else self._fitted(new)
            for message in messages
        ]

    def _edit(self) -> None:
        """Put what was left out or put back into effect, and scale the API's count to match."""
        messages = self._rewritten(self._messages, self.ledger.settle())
        if messages == self._messages:  # no response has followed the results that changed
            return
        counted, head = self._counted, ModelRequest(self._system, self._sent_tools, ()).size
        before = head + size_of(self._messages)
        self._replace(messages)
        if counted and counted[1] == len(self._messages):
            self._counted = counted[0] * (head + size_of(self._messages)) // before, counted[1]

    def _clip(self, most_characters: int) -> None:
        limits = {block.answered_id: most_characters for block in self.batch}
        self.ledger.most_characters, self._open_cache = self.ledger.most_characters | limits, None

    def _compact(self, event: Compacted) -> None:
        starts = [at for at, message in enumerate(self._messages) if message.role == "assistant"]
        starts = starts[-event.kept_responses :] if event.kept_responses > 0 else []
        kept = without_thinking(self._messages[starts[0] :]) if starts else []
        text = "\n\n".join((_BEFORE_SUMMARY, event.summary, _AFTER_SUMMARY))
        if kept:
            summary = TextBlock.of(scrub(f"{text}\n{_BEFORE_KEPT}"))
            self._messages = [Message("user", (summary,)), *kept]
        else:
            self._messages, self._results = [], {}
            self._words = [ModelTold(text, seq=event.seq), *self._words]
        self._open_cache, self._open_server_calls = None, set()
        held = (block.answered_id for block in results_in(self.request().messages))
        self._messages = self._rewritten(self._messages, self.ledger.keep_only(held))
        self.starts_with_summary, self.is_fresh, self.cached_at = True, True, None
        self._open_cache, self._notes_compacted = None, len(self.notes)
        self._counted, self.tokens_when_compacted = None, event.tokens_after or 0

    def _open_message(self) -> list[Message]:
        """Return the user's message that no response has followed, if there is one.

        It is kept, so that it is scrubbed and encoded once however often a step looks at it.
        """
        if self._open_cache is None:
            ledger = self.ledger
            blocks = [ledger.block(id_, each or _NO_RESULT) for id_, each in self._results.items()]
            for words in self._words:
                if isinstance(words, ModelTold) and words.call_id:
                    blocks.append(ledger.block(words.call_id, ledger.results[words.call_id]))
                else:
                    blocks += _word_blocks(words)
            self._open_cache = [self._fitted(Message("user", tuple(blocks)))] if blocks else []
        return self._open_cache

    def _add_response(self, response: ResponseFinished) -> None:
        only_text = response.stop_reason == _INTERRUPTED
        blocks = [
            block
            for block in response.blocks
            if (block.text.strip() if type(block) is TextBlock else not only_text)
            and self._rules.can_send(block)
        ]
        if not (message := message_if_any("assistant", blocks)):
            return
        if response.provider_state and not only_text:
            message = [evolve(message[0], provider_state=response.provider_state)]
        self._messages += [*self._open_message(), *message]
        calls = {block.id: block for block in blocks if type(block) is ToolUseBlock}
        self._results = dict.fromkeys(calls)
        self.ledger.calls.update(calls)
        for words in self._words:
            if isinstance(words, ModelTold):
                self.notes.append(words)
            else:
                self.prompts_in_hand.append(words.text)
                commands = (each for each in words.attachments if each.command)
                self.last_command = next(commands, self.last_command)
        self._words, self._open_cache, self.is_fresh, self.cached_at = (
            [],
            None,
            False,
            response.time,
        )
        self._count(response)
        for block in blocks:
            if type(block) is ServerToolUseBlock:
                self._open_server_calls.add(block.id)
            elif self._open_server_calls:
                self._open_server_calls.discard(block.answered_id)

    def _count(self, response: ResponseFinished) -> None:
        usage = response.usage
        if not usage.prompt_tokens or usage.web_searches:  # a search's usage sums several requests
            return
        if self._counted is None and self.tokens_when_compacted:
            self.tokens_when_compacted = usage.prompt_tokens
        self._counted = usage.prompt_tokens + usage.output_tokens, len(self._messages)

    def _drop_media(self, dropped: MediaFilter) -> None:
        if (messages := list(map(dropped.filter_message, self._messages))) != self._messages:
            self._replace(messages)
        for call_id, result in self._results.items():
            if result and result.status is Status.SUCCEEDED and not self.ledger.stand_in(call_id):
                self._results[call_id] = dropped.filter_holder(result)
        self._words = [
            evolve(words, attachments=tuple(map(dropped.filter_holder, words.attachments)))
            if isinstance(words, PromptSent)
            else words
            for words in self._words
        ]

    def _abandon_server_calls(self) -> None:
        if call_ids := self._open_server_calls:
            self._messages = self._rules.abandon_server_calls(self._messages, call_ids)
            self._open_server_calls = set()


def message_if_any(role: str, blocks: Iterable[ContentBlock]) -> list[Message]:
    """Return one message or none: no API takes an empty one, or one that ends in thinking."""
    kept = list(blocks)
    while kept and is_thinking(kept[-1]):
        kept.pop()
    return [Message(role, tuple(kept))] if kept else []


def without_thinking(messages: Iterable[Message]) -> list[Message]:
    return [
        kept
        for message in messages
        for kept in message_if_any(message.role, filterfalse(is_thinking, message.blocks))
    ]


def _word_blocks(words: PromptSent | ModelTold) -> list[ContentBlock]:
    """Return the blocks with attachments first, as a model answers best if the question is last."""
    blocks: list[ContentBlock] = []
    for attached in words.attachments if isinstance(words, PromptSent) else ():
        blocks.append(TextBlock.of(scrub(f"[Attached: {attached.label}]\n{attached.text}")))
        blocks += map(MediaBlock, attached.media)
    return [*blocks, TextBlock.of(scrub(words.text))] if words.text.strip() else blocks
