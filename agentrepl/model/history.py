"""The API's view of a conversation: a fold over its durable events.

Whatever the events were, `request()` is one that the API takes. Messages are only ever added,
because a thinking block's signature covers all that came before it, until a summary replaces all.
"""

from collections.abc import Iterable, Mapping
from copy import copy

from attrs import evolve

from agentrepl.core.blocks import StopReason
from agentrepl.core.calls import Result, Status
from agentrepl.core.events import (
    CallFinished,
    Compacted,
    ConversationStarted,
    Event,
    MediaDropped,
    ModelTold,
    PromptSent,
    PromptWithdrawn,
    ResponseFinished,
    ThinkingDropped,
    TurnEnded,
)
from agentrepl.core.json_data import Json
from agentrepl.core.text import scrub, scrub_json
from agentrepl.model.catalog import BYTES_PER_TOKEN
from agentrepl.model.media import MediaBlock
from agentrepl.model.media_limits import MediaFilter
from agentrepl.model.protocol import Message, ModelRequest, size_of

_NO_RESULT = Result(Status.INTERRUPTED, "This call has no result. It may or may not have run.")
_BEFORE_SUMMARY = "[To make room, the conversation so far was replaced with your summary of it.]"
_AFTER_SUMMARY = """\
[End of the summary. Read a file again before you change it. If a message from the user follows, \
act on it; otherwise carry on with the request in hand, without remarking on the summary.]"""


class History:
    """Of the main conversation, or of the subagent that the call `parent_id` runs."""

    def __init__(self, parent_id: str | None = None) -> None:
        self.has_started = False
        self.starts_with_summary = False  # as the first block of the first message
        self.notes: list[ModelTold] = []  # all that a response has followed, compacted or not
        self.prompts_in_hand: list[str] = []  # those of this turn that a response has followed
        self.tokens_when_compacted = 0  # the size right after the last compaction
        self.system_instructions: Mapping[str, str] = {}  # versions in the system prompt
        self._notes_compacted = 0  # how many of the `notes` a summary has replaced
        self._parent_id = parent_id
        self._system = ""
        self._tools: tuple[Json, ...] = ()
        self._messages: list[Message] = []
        # The user's message stays open, as results and words, until a response follows it.
        self._results: dict[str, Result | None] = {}
        self._words: list[PromptSent | ModelTold] = []
        self._open_server_calls: set[str] = set()
        self._last_turn_ended = 0  # a seq
        self._open: list[Message] | None = None  # as it was last built
        self._counted: tuple[int, int] | None = None  # the API's tokens for so many messages

    @property
    def has_thinking(self) -> bool:
        return any(_is_thinking(block) for message in self._messages for block in message.blocks)

    @property
    def awaits_server_result(self) -> bool:
        """New words would cost the server's call, whose result comes in the next response."""
        return bool(self._open_server_calls)

    @property
    def can_compact(self) -> bool:
        return bool(self._messages)

    @property
    def unanswered(self) -> list[PromptSent]:
        return [words for words in self._words if isinstance(words, PromptSent)]

    @property
    def prompts_left_over(self) -> list[PromptSent]:
        """Those of earlier turns that no response has followed."""
        return [prompt for prompt in self.unanswered if prompt.seq < self._last_turn_ended]

    @property
    def instructions(self) -> dict[str, str]:
        """Return the latest version that the next request has of each source of instructions."""
        versions = dict(self.system_instructions)
        for note in (*self.notes[self._notes_compacted :], *self._words):
            if isinstance(note, ModelTold):
                versions.update(note.instructions)
        return versions

    @property
    def is_counted(self) -> bool:
        return self._counted is not None

    @property
    def tokens(self) -> int:
        """The API's last count, if there is one, and an estimate for what has been added since."""
        request = self.request()
        if self._counted is None:
            return request.size // BYTES_PER_TOKEN
        tokens, messages = self._counted
        return tokens + size_of(request.messages[messages:]) // BYTES_PER_TOKEN

    def tokens_after(self, summary: str) -> int:
        """An estimate for this history, were it compacted now."""
        compacted = copy(self)
        compacted._compact(Compacted(summary))
        return compacted.tokens

    def answered(self) -> ModelRequest:
        """What a summary would replace: all but the words that no response has followed."""
        history = copy(self)
        history._words, history._open = [], None
        history._drop_open_server_calls()
        return history.request()

    def request(self) -> ModelRequest:
        return ModelRequest(self._system, self._tools, (*self._messages, *self._open_message()))

    def apply(self, event: Event) -> None:
        if event.parent_id != self._parent_id:
            return
        if type(event) is not ResponseFinished:
            self._open = None
        match event:
            case ConversationStarted():
                self.has_started, self.system_instructions = True, event.instructions
                self._system, self._tools = scrub(event.system), tuple(scrub_json(event.tools))
            case PromptSent() | ModelTold() if _word_blocks(event):
                self._drop_open_server_calls()
                self._words.append(event)
            case PromptWithdrawn():
                self._words = [words for words in self._words if words.seq != event.prompt_seq]
            case ResponseFinished():
                self._add_response(event)
            case CallFinished() if self._results.get(event.call_id, _NO_RESULT) is None:
                self._results[event.call_id] = event.result
            case ThinkingDropped():
                self._drop_thinking()
            case MediaDropped():
                self._drop_media(MediaFilter(event))
            case Compacted():
                self._compact(event)
            case TurnEnded():
                self.prompts_in_hand, self._last_turn_ended = [], event.seq

    def _compact(self, event: Compacted) -> None:
        self._messages, self._results, self._open_server_calls = [], {}, set()
        self.starts_with_summary = True
        self._open, self._notes_compacted = None, len(self.notes)
        text = "\n\n".join((_BEFORE_SUMMARY, event.summary, _AFTER_SUMMARY))
        self._words = [ModelTold(text, seq=event.seq), *self._words]
        self._counted, self.tokens_when_compacted = None, event.tokens_after or 0

    def _open_message(self) -> list[Message]:
        """Kept, so that it is scrubbed and encoded once however often a step looks at it."""
        if self._open is None:
            blocks = [_result_block(id_, each or _NO_RESULT) for id_, each in self._results.items()]
            blocks += [block for words in self._words for block in _word_blocks(words)]
            self._open = [Message("user", tuple(blocks))] if blocks else []
        return self._open

    def _add_response(self, response: ResponseFinished) -> None:
        only_text = response.stop_reason == StopReason.INTERRUPTED
        blocks = [
            block
            for block in (each.data for each in response.blocks)
            if _can_go_back(block) and (block["type"] == "text" or not only_text)
        ]
        if not (message := _message("assistant", blocks)):
            return
        self._messages += [*self._open_message(), *message]
        self._results = {block["id"]: None for block in blocks if block["type"] == "tool_use"}
        for words in self._words:
            if isinstance(words, ModelTold):
                self.notes.append(words)
            else:
                self.prompts_in_hand.append(words.text)
        self._words, self._open = [], None
        self._count(response)
        for block in blocks:
            if block["type"] == "server_tool_use":
                self._open_server_calls.add(block["id"])
            elif "tool_use_id" in block:
                self._open_server_calls.discard(block["tool_use_id"])

    def _count(self, response: ResponseFinished) -> None:
        usage = response.usage
        if not usage.prompt_tokens or usage.web_searches:  # a search's usage sums several requests
            return
        if self._counted is None and self.tokens_when_compacted:
            self.tokens_when_compacted = usage.prompt_tokens
        self._counted = usage.prompt_tokens + usage.output_tokens, len(self._messages)

    def _drop_media(self, sieve: MediaFilter) -> None:
        if (messages := list(map(sieve.message, self._messages))) != self._messages:
            self._messages, self._counted = messages, None
            self._drop_thinking()  # its signatures cover what has changed
        for call_id, result in self._results.items():
            if result and result.status is Status.SUCCEEDED:
                self._results[call_id] = sieve.holder(result)
        self._words = [
            evolve(words, attachments=tuple(map(sieve.holder, words.attachments)))
            if isinstance(words, PromptSent)
            else words
            for words in self._words
        ]

    def _drop_thinking(self) -> None:
        self._messages = [
            kept
            for message in self._messages
            for kept in _message(message.role, (b for b in message.blocks if not _is_thinking(b)))
        ]

    def _drop_open_server_calls(self) -> None:
        """The thinking that follows one goes too, as its signature covers the call."""
        if not self._open_server_calls:
            return
        messages: list[Message] = []
        has_changed = False
        for message in self._messages:
            kept = []
            for block in message.blocks:
                if block.get("id") in self._open_server_calls:
                    has_changed = True
                elif not (has_changed and _is_thinking(block)):
                    kept.append(block)
            messages += _message(message.role, kept)
        self._messages, self._open_server_calls = messages, set()


def _is_thinking(block: Json) -> bool:
    return block["type"] in ("thinking", "redacted_thinking")


def _can_go_back(block: Json) -> bool:
    if block["type"] == "text":
        return bool(block["text"].strip())
    return block["type"] != "thinking" or bool(block.get("signature"))


def _message(role: str, blocks: Iterable[Json]) -> list[Message]:
    """One message or none: the API takes neither an empty one nor one that ends in thinking."""
    kept = list(blocks)
    while kept and _is_thinking(kept[-1]):
        kept.pop()
    return [Message(role, tuple(kept))] if kept else []


def _word_blocks(words: PromptSent | ModelTold) -> list[Json]:
    """Attachments come first, since a model answers best when the question is last."""
    blocks: list[Json] = []
    for attached in words.attachments if isinstance(words, PromptSent) else ():
        blocks.append(_text_block(f"[Attached: {attached.label}]\n{attached.text}"))
        blocks += map(MediaBlock, attached.media)
    return [*blocks, _text_block(words.text)] if words.text.strip() else blocks


def _text_block(text: str) -> Json:
    return {"type": "text", "text": scrub(text)}


def _result_block(call_id: str, result: Result) -> Json:
    is_error = result.status is not Status.SUCCEEDED
    text = result.text if result.text.strip() else result.error.strip() or "(no output)"
    media = [] if is_error else [*map(MediaBlock, result.media)]
    return {
        "type": "tool_result",
        "tool_use_id": call_id,
        "content": [_text_block(text), *media] if media else scrub(text),
        "is_error": is_error,
    }
