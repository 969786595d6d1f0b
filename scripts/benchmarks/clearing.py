"""Clearing old results lowers what the input of a long conversation costs.

Generated conversations go through the real history and the real choice of what to clear. The
provider's cache is simulated: a request reads all of the one before it if that is still its start
and is under five minutes old. Otherwise it reads at most the tools and the system prompt.
"""

from collections.abc import AsyncIterator, Iterator
from itertools import count
from math import log
from pathlib import Path
from random import Random
from statistics import mean
from typing import NamedTuple

from attrs import evolve

from agentrepl.agent.context.cache_misses import CACHE_SECONDS
from agentrepl.agent.context.clearing import Thresholds, clearable
from agentrepl.core import events
from agentrepl.core.blocks import ContentBlock, TextBlock, ThinkingBlock, ToolUseBlock
from agentrepl.core.calls import Result
from agentrepl.model.catalog import BYTES_PER_TOKEN, KNOWN
from agentrepl.model.history import History
from agentrepl.model.names import DEFAULT_MODEL
from agentrepl.model.providers.claude.messages_api import ClaudeHistoryRules
from agentrepl.model.request import Message
from scripts.benchmarks.figures import Columns, Figure, Finding, Series

_CALLS = 300
_SEEDS = range(5)
_FRESH_SEEDS = range(5, 25)  # no threshold was chosen on these
_MODEL = KNOWN[DEFAULT_MODEL]
_HEAD_BYTES = 16_000
_TTL_SECONDS = CACHE_SECONDS["5m"]


class _Tool(NamedTuple):
    name: str
    share: float  # of the calls
    argument_bytes: int  # these two are medians, of log-normal sizes
    result_bytes: int
    most_bytes: int  # where the tool cuts its result


_TOOLS = (
    _Tool("read", 0.35, 50, 5500, 60_000),
    _Tool("bash", 0.28, 120, 1200, 30_000),
    _Tool("grep", 0.15, 60, 1200, 20_000),
    _Tool("edit", 0.20, 700, 200, 2000),
    _Tool("write", 0.02, 3000, 60, 200),
)


def _steps(seed: int, pause_seconds: float) -> Iterator[tuple[float, events.Event]]:
    """Yield each event with the seconds before it. A turn has about 15 calls."""
    random, ids = Random(seed), count()

    def text(median: int, most: int = 20_000) -> str:
        return "x" * min(round(random.lognormvariate(log(median), 1)) + 1, most)

    def respond(*blocks: ContentBlock) -> tuple[float, events.Event]:
        thinking = [ThinkingBlock.of(text(350)).with_signature("s")] * (random.random() < 0.5)
        return 8, events.ResponseFinished("", (*thinking, *blocks))

    left = _CALLS
    while left:
        yield pause_seconds * random.lognormvariate(0, 1.2), events.PromptSent(text(200))
        for _ in range(random.randint(3, 21)):
            size = min(left, random.choice((1, 1, 1, 1, 1, 1, 2, 3)))
            left -= size
            tools = random.choices(_TOOLS, [each.share for each in _TOOLS], k=size)
            calls = [
                ToolUseBlock.of(f"call_{next(ids)}", each.name, {"a": text(each.argument_bytes)})
                for each in tools
            ]
            if calls:
                yield respond(*calls)
            for call, tool in zip(calls, tools, strict=True):
                result = Result.succeeded(text(tool.result_bytes, tool.most_bytes))
                yield 2, events.CallFinished(call.id, result)
        yield respond(TextBlock.of(text(700)))


class _Replay:
    """Adds up the cost of one conversation's input. With no `thresholds`, nothing is cleared.

    The model is taken to fetch again a `refetched` share of what is cleared.
    """

    def __init__(self, thresholds: Thresholds | None, refetched: float) -> None:
        self.cost_usd = 0.0
        self.clearings = self.most_tokens = 0
        self._thresholds = thresholds
        self._refetched = refetched
        self._history = History(ClaudeHistoryRules())
        self._history.apply(events.ConversationStarted("", "x" * _HEAD_BYTES, ()))
        self._now = 0.0
        self._cached: tuple[Message, ...] = ()
        self._cached_tokens = 0
        self._cached_at = -float(_TTL_SECONDS)

    def take(self, seconds: float, event: events.Event) -> None:
        if isinstance(event, events.ResponseFinished):
            self._request()
        self._now += seconds
        self._history.apply(evolve(event, time=self._now))

    def _request(self) -> None:
        history, is_cached = self._history, self._now - self._cached_at < _TTL_SECONDS
        freed = self._clear(is_cached)
        self._pay(is_cached)
        if again := int(freed * self._refetched) * BYTES_PER_TOKEN:
            call = ToolUseBlock.of(f"again_{self.clearings}", "read", {})
            history.apply(events.ResponseFinished("", (call,), time=self._now))
            history.apply(events.CallFinished(call.id, Result.succeeded("x" * again)))
            self._pay(True)

    def _clear(self, is_cached: bool) -> int:
        history, thresholds = self._history, self._thresholds
        if thresholds is None:
            return 0
        results = clearable(history, _MODEL.context_window, thresholds)
        freed = sum(results.values())
        if not thresholds.are_met(freed, history.tokens, is_cached=is_cached):
            return 0
        history.apply(events.ResultsLeftOut(tuple(results), is_automatic=True))
        history.apply(events.ContextEdited())
        self.clearings += 1
        return freed

    def _pay(self, is_cached: bool) -> None:
        messages, tokens = self._history.request().messages, self._history.tokens
        is_prefix = messages[: len(self._cached)] == self._cached
        read = (self._cached_tokens if is_prefix else _HEAD_BYTES // BYTES_PER_TOKEN) * is_cached
        assert _MODEL.prices
        usage = events.Usage(cache_read_tokens=read, cache_write_5m_tokens=tokens - read)
        self.cost_usd += _MODEL.prices.cost_usd(usage)
        self.most_tokens = max(self.most_tokens, tokens)
        self._cached, self._cached_tokens, self._cached_at = messages, tokens, self._now


def _replays(
    thresholds: Thresholds | None,
    pause_seconds: float = 120,
    refetched: float = 0,
    seeds: range = _SEEDS,
) -> list[_Replay]:
    """Replay each conversation. With a median pause of 120 s, one in five outlasts the cache."""
    replays = [_Replay(thresholds, refetched) for _ in seeds]
    for seed, replay in zip(seeds, replays, strict=True):
        for seconds, event in _steps(seed, pause_seconds):
            replay.take(seconds, event)
    return replays


def _cost(replays: list[_Replay]) -> float:
    return mean(each.cost_usd for each in replays)


async def measure(_: Path) -> AsyncIterator[Finding]:
    usual = Thresholds()
    without, cleared = _replays(None), _replays(usual)
    for name, replays in (("without", without), ("with", cleared)):
        yield Figure(f"Input of {_CALLS} calls, {name} clearing", _cost(replays), "$")
        yield Figure("  its largest request, in tokens", mean(r.most_tokens for r in replays), "")
    yield Figure("  clearings", mean(each.clearings for each in cleared), "")
    yield Figure("With over without", _cost(cleared) / _cost(without), "×", under=0.5)
    fresh = _cost(_replays(usual, seeds=_FRESH_SEEDS)) / _cost(_replays(None, seeds=_FRESH_SEEDS))
    yield Figure(f"  on {len(_FRESH_SEEDS)} other conversations", fresh, "×")
    again = _cost(_replays(usual, refetched=0.2)) / _cost(without)
    yield Figure("  if a fifth of what is cleared is fetched again", again, "×")
    unpaused = _cost(_replays(usual, 0)) / _cost(_replays(None, 0))
    yield Figure("  if the user never pauses", unpaused, "×")
    for name, values in (
        ("recent_tokens", (10_000, 20_000, 30_000, 50_000)),
        ("recent_responses", (2, 8, 16, 32)),
        ("least_result_tokens", (100, 200, 500, 1000)),
        ("warm_tokens", (20_000, 40_000, 100_000, 200_000)),
        ("warm_share", (0.2, 0.35, 0.5, 0.65)),
        ("cold_tokens", (5000, 15_000, 30_000, 60_000)),
    ):
        yield Columns(f"With another {name}", [f"{value:,}" for value in values])
        tried = [_replays(evolve(usual, **{name: value})) for value in values]  # type: ignore[arg-type]
        yield Series("cost, as a percentage", [100 * _cost(r) / _cost(without) for r in tried])
        yield Series("clearings", [mean(each.clearings for each in r) for r in tried])
