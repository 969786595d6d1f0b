"""Adds up the tokens and the money that a run of events has spent."""

from typing import NamedTuple, TypeGuard

from attrs import Factory, define

from agentrepl.core.blocks import StopReason
from agentrepl.core.events import Compacted, Event, ResponseFinished, UsageReported

_RELAYED = StopReason.RELAYED  # a look-up in an enum is slow, for each stored response


class CacheMiss(NamedTuple):
    """Describes a request that paid again for what the provider's cache might have held."""

    time: float
    tokens: int  # that the request before it had sent too
    cause: str


def _is_spending(event: Event) -> TypeGuard[ResponseFinished | Compacted | UsageReported]:
    if type(event) is ResponseFinished:
        return event.stop_reason != _RELAYED and not event.is_adopted
    return (type(event) is Compacted and not event.is_adopted) or type(event) is UsageReported


@define
class UsageTotals:
    """Folds responses and compactions, a subagent's too, into their totals.

    The budget, the status line, `/cost`, `/stats` and a script's result all count with this.
    """

    requests: int = 0
    input_tokens: int = 0  # neither read from the cache nor written to it
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    web_searches: int = 0
    cost_usd: float | None = None  # of the requests that have a cost, and None until one has
    requests_with_cost: int = 0
    unmetered_requests: int = 0  # the server reported no usage
    unpriced_requests: int = 0  # they used tokens, at prices that are not known
    unpriced_models: set[str] = Factory(set)

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def tokens_by_kind(self) -> dict[str, int]:
        """Return the tokens under the names that the user sees."""
        return {
            "input": self.input_tokens,
            "cache read": self.cache_read_tokens,
            "cache write": self.cache_write_tokens,
            "output": self.output_tokens,
        }

    def apply(self, event: Event) -> None:
        """Count a response, a compaction or another agent's turn, and pass over all else."""
        if not _is_spending(event):
            return
        usage = event.usage
        self.requests += 1
        self.input_tokens += usage.input_tokens
        self.cache_read_tokens += usage.cache_read_tokens
        self.cache_write_tokens += usage.cache_write_5m_tokens + usage.cache_write_1h_tokens
        self.output_tokens += usage.output_tokens
        self.web_searches += usage.web_searches
        is_metered = bool(usage.prompt_tokens)
        self.unmetered_requests += not is_metered
        if event.cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0.0) + event.cost_usd
            self.requests_with_cost += 1
        elif is_metered:
            self.unpriced_requests += 1
            if isinstance(event, ResponseFinished) and event.model:
                self.unpriced_models.add(event.model)


@define
class UsageBreakdown:
    """Folds the `total`, and the same again by what each request was spent on."""

    total: UsageTotals = Factory(UsageTotals)
    by_purpose: dict[str, UsageTotals] = Factory(dict)  # in the order of their first requests

    def apply(self, event: Event) -> None:
        if not _is_spending(event):
            return
        if isinstance(event, UsageReported):
            purpose = "turns of another agent"
        elif isinstance(event, Compacted) or event.stop_reason == StopReason.UNUSED_SUMMARY:
            purpose = "summaries"
        else:
            purpose = "subagents" if event.parent_id else "conversation"
        self.by_purpose.setdefault(purpose, UsageTotals()).apply(event)
        self.total.apply(event)
