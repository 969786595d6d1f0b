"""Limits the requests and the cost of a conversation, together with those of its subagents."""

from enum import StrEnum

from attrs import Factory, define

from agentrepl.core.events import ResponseFinished
from agentrepl.core.humanize import plural
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.usage import UsageTotals
from agentrepl.model import price_list
from agentrepl.model.catalog import (
    describe,
)
from agentrepl.model.protocol import (
    ModelChoice,
    ModelError,
)


class Limit(StrEnum):
    TURNS = "max_turns"
    COST = "max_cost"


class LimitReached(ModelError):
    """Says that no further request may be made."""


@define
class RequestBudget:
    """Limits the number of requests and their cost.

    It is checked before each request, as one under way cannot be priced. A retry is no new request.
    """

    model: str
    _choice: ModelChoice | None = None
    requests: int = 0
    reached: Limit | None = None
    _spent: UsageTotals = Factory(UsageTotals)
    _max_requests: int | None = None
    _max_cost_usd: float | None = None

    def limit(self, max_requests: int | None, max_cost_usd: float | None) -> None:
        """Set the limits. Raises `UsageError` for one that could not be enforced."""
        info = self._choice.info if self._choice else describe(self.model)
        if max_cost_usd is not None and price_list.complete(self.model, info).prices is None:
            raise UsageError(
                f"The prices of {self.model} are not known, so a cost limit could not be enforced. "
                "Limit the turns instead, or set input_price and output_price."
            )
        self._max_requests, self._max_cost_usd = max_requests, max_cost_usd

    @property
    def is_half_spent(self) -> bool:
        spent = (self.requests, self._max_requests), (self._spent.cost_usd, self._max_cost_usd)
        return any(most is not None and 2 * (used or 0) >= most for used, most in spent)

    @property
    def has_cost_limit(self) -> bool:
        return self._max_cost_usd is not None

    def admit(self) -> None:
        """Count a request that is about to be made, or raise `LimitReached`."""
        if self._max_requests is not None and self.requests >= self._max_requests:
            self.reached = Limit.TURNS
            made = plural(self.requests, "model request")
            raise LimitReached(f"Stopped at the limit of {made}", "The work is not finished.")
        if self._max_cost_usd is not None and self._spent.unmetered_requests:
            self.reached = Limit.COST
            raise LimitReached(
                "Stopped, because the server reports no usage to hold to the cost limit",
                "Limit the turns instead.",
            )
        spent_usd = self._spent.cost_usd or 0.0
        if self._max_cost_usd is not None and spent_usd >= self._max_cost_usd:
            self.reached = Limit.COST
            raise LimitReached(
                f"Stopped at the cost limit of ${self._max_cost_usd:g}",
                f"${spent_usd:.4f} is spent, and the work is not finished.",
            )
        self.requests += 1

    def charge(self, response: ResponseFinished) -> None:
        self._spent.apply(response)
