"""Finds the requests that missed the provider's cache, and what came before each."""

from collections import defaultdict

from attrs import Factory, define

from agentrepl.core import events
from agentrepl.core.humanize import duration
from agentrepl.core.usage import CacheMiss

CACHE_SECONDS = {"5m": 300, "1h": 3600}  # by the setting `cache_ttl`

_LEAST_MISSED_TOKENS = 2048  # providers cache in steps, and nothing short
_UNKNOWN = "no change of ours"
# The first in this list is the cause, since it may bring later ones about.
_CAUSES: dict[type, str] = {
    events.Compacted: "a compaction",
    events.ModelChanged: "a change of model",
    events.ConversationStarted: "a change of tools or system prompt",
    events.ResultsLeftOut: "clearing old results",
    events.ContextEdited: "leaving out or putting back",
    events.MediaDropped: "dropping images or PDFs",
    events.EffortChanged: "a change of effort",
    events.ThinkingDropped: "dropping earlier thinking",
}
_BEFORE_A_REQUEST = events.PromptSent, events.CallFinished, events.ModelTold


@define
class _Thread:
    """Holds what has happened in one history since its last request."""

    tokens: int = 0  # of that request
    model: str = ""
    answered_at: float = 0.0
    asked_at: float = 0.0  # about when the next one was sent
    seconds: int = CACHE_SECONDS["5m"]
    changes: set[type] = Factory(set)

    @property
    def cause(self) -> str:
        cause = next((words for kind, words in _CAUSES.items() if kind in self.changes), _UNKNOWN)
        pause = self.asked_at - self.answered_at
        return f"a pause of {duration(pause)}" if pause > self.seconds else cause


class CacheMisses:
    """Folds events into `misses`. A request counts only if its model is seen to have a cache."""

    def __init__(self) -> None:
        self._found: list[tuple[str, CacheMiss]] = []  # with the model
        self._caching: set[str] = set()
        self._threads: defaultdict[str | None, _Thread] = defaultdict(_Thread)

    @property
    def misses(self) -> list[CacheMiss]:
        return [miss for model, miss in self._found if model in self._caching]

    def apply(self, event: events.Event) -> None:
        thread = self._threads[event.parent_id]
        if isinstance(event, events.ResponseFinished):
            if thread.model and event.model and event.model != thread.model:
                thread.changes.add(events.ModelChanged)  # as `--model` makes on a resume
            self._count(thread, event.usage, event.time, event.model or thread.model)
        elif isinstance(event, events.Compacted):
            self._count(thread, event.usage, event.time, thread.model)
        elif isinstance(event, _BEFORE_A_REQUEST):
            thread.asked_at = event.time
        is_only_chosen = isinstance(event, events.ResultsLeftOut) and not event.is_automatic
        if type(event) in _CAUSES and not is_only_chosen:
            thread.changes.add(type(event))

    def _count(self, thread: _Thread, usage: events.Usage, time: float, model: str) -> None:
        if not usage.prompt_tokens:
            return
        if usage.prompt_tokens > usage.input_tokens:
            self._caching.add(model)
        if not usage.web_searches:  # a search's usage sums several requests
            missed = min(thread.tokens, usage.prompt_tokens) - usage.cache_read_tokens
            if missed >= _LEAST_MISSED_TOKENS:
                self._found.append((model, CacheMiss(time, missed, thread.cause)))
            thread.tokens = usage.prompt_tokens
        if usage.cache_write_1h_tokens or usage.cache_write_5m_tokens:
            thread.seconds = CACHE_SECONDS["1h" if usage.cache_write_1h_tokens else "5m"]
        thread.model, thread.answered_at, thread.changes = model, time, set()
