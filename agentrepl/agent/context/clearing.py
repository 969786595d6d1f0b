"""Chooses the old results to clear from a history, and how far to clip a batch of new ones.

Every request pays for all that it holds. But after a clearing the provider's cache is written
again, at up to 25 times the price of reading it, so results are cleared rarely and many at once.
"""

from bisect import bisect_right

from agentrepl.agent.instructions.library import SKILL_TOOL
from agentrepl.core.blocks import ContentBlock, ToolResultBlock
from agentrepl.core.frozen import frozen
from agentrepl.model.catalog import BYTES_PER_TOKEN
from agentrepl.model.history import History
from agentrepl.model.request import Message, json_bytes, size_of
from agentrepl.model.result_ledger import results_in
from agentrepl.tools.mcp.on_demand import LOAD_MCP_TOOLS

# Their results are instructions, the user's words, or too costly to get again.
_KEPT_TOOLS = frozenset({SKILL_TOOL, LOAD_MCP_TOOLS, "ask_user", "task"})
_LEAST_CLIPPED_CHARACTERS = 400
_CLIP_NOTE_BYTES = 60


@frozen(kw_only=True)
class Thresholds:
    """Says when results are cleared. `scripts/bench clearing` compares these with others."""

    recent_tokens: int = 20_000  # the end of the history, which stays whole
    recent_responses: int = 8  # their results stay too, as the model may still be working from them
    least_result_tokens: int = 200
    warm_tokens: int = 40_000  # what a clearing must free to be worth the cache
    warm_share: float = 0.5  # and that as a share of the request, since the rest is written again
    cold_tokens: int = 15_000  # what it must free when the cache is lost anyway

    def are_met(self, freed_tokens: int, tokens: int, *, is_cached: bool) -> bool:
        if is_cached:
            return freed_tokens >= max(self.warm_tokens, self.warm_share * tokens)
        return freed_tokens >= self.cold_tokens


def clearable(
    history: History, window_tokens: int | None, thresholds: Thresholds
) -> dict[str, int]:
    """Return the old, large results, each with an estimate of its tokens."""
    ledger, messages = history.ledger, history.request().messages
    recent_tokens = thresholds.recent_tokens
    if window_tokens:
        recent_tokens = min(recent_tokens, window_tokens // 5)
    start = _start_of_recent(messages, recent_tokens * BYTES_PER_TOKEN, thresholds.recent_responses)
    recent = (ledger.results.get(block.answered_id) for block in results_in(messages[start:]))
    spared = {result.refers_to for result in recent if result}.union(
        ledger.restored, ledger.left_out
    )
    least_bytes = thresholds.least_result_tokens * BYTES_PER_TOKEN
    return {
        block.answered_id: size // BYTES_PER_TOKEN
        for message in messages[:start]
        if message.size >= least_bytes
        for block in message.blocks
        if isinstance(block, ToolResultBlock)
        and (size := _size(block) if block.parts else len(block.text)) >= least_bytes
        and block.answered_id not in spared
        and ledger.calls[block.answered_id].name not in _KEPT_TOOLS
    }


def _start_of_recent(messages: tuple[Message, ...], most_bytes: int, least_responses: int) -> int:
    size = responses = 0
    for index in reversed(range(len(messages))):
        size += messages[index].size
        if size > most_bytes and responses >= least_responses:
            return index + 1
        responses += messages[index].role == "assistant"
    return 0


def _size(block: ContentBlock) -> int:
    return Message("", (block,)).size


def batch_room(history: History, window_tokens: int) -> tuple[int, int]:
    """Return the tokens of the results that no response has followed, and the most they may have.

    That is half of what the rest leaves free. The other half is for the response, and for text
    that has more tokens than its size suggests.
    """
    tokens = sum(map(_size, history.batch)) // BYTES_PER_TOKEN
    return tokens, max(window_tokens - (history.tokens - tokens), 0) // 2


def clip_length(history: History, window_tokens: int | None) -> int | None:
    """Return the length to which the newest results must be clipped to fit, if they must.

    The longest give way first, and short ones stay whole.
    """
    last = history.request().messages[-1:]
    if not window_tokens or history.tokens + size_of(last) // BYTES_PER_TOKEN <= window_tokens:
        return None
    tokens, room = batch_room(history, window_tokens)
    texts = [block.text for block in history.batch]
    sizes = [(len(text), len(json_bytes(text))) for text in texts]

    def bytes_added(most: int) -> int:
        cut = (size * (length - most) // length for length, size in sizes if length > most)
        return -sum(max(each - _CLIP_NOTE_BYTES, 0) for each in cut)

    longest = max(map(len, texts), default=0)
    most = bisect_right(range(longest), (room - tokens) * BYTES_PER_TOKEN, key=bytes_added) - 1
    most = max(most, _LEAST_CLIPPED_CHARACTERS)
    return most if tokens > room and longest > most + 2 * _CLIP_NOTE_BYTES else None
