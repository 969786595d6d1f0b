"""Meters requests to the model, under limits that a conversation shares with its subagents."""

from enum import StrEnum

from attrs import Factory, define, evolve

from agentrepl.core.events import Emit, Event, ResponseFinished
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.usage import UsageTotals
from agentrepl.model.catalog import ContextWindow, describe
from agentrepl.model.protocol import Model, ModelError, TooLong
from agentrepl.model.request import ModelRequest
from agentrepl.model.response import UniqueIds
from agentrepl.model.retries import respond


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
    requests: int = 0
    reached: Limit | None = None
    _spent: UsageTotals = Factory(UsageTotals)
    _max_requests: int | None = None
    _max_cost_usd: float | None = None

    def limit(self, max_requests: int | None, max_cost_usd: float | None) -> None:
        """Set the limits. Raises `UsageError` for one that could not be enforced."""
        if max_cost_usd is not None and describe(self.model).prices is None:
            raise UsageError(
                f"The prices of {self.model} are not known, so a cost limit could not be enforced. "
                "Limit the turns instead, or choose another model."
            )
        self._max_requests, self._max_cost_usd = max_requests, max_cost_usd

    def admit(self) -> None:
        """Count a request that is about to be made, or raise `LimitReached`."""
        if self._max_requests is not None and self.requests >= self._max_requests:
            self.reached = Limit.TURNS
            made = f"{self.requests} model request{'s' * (self.requests > 1)}"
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
        if response.cost_usd is None and (prices := describe(self.model).prices):
            # A gateway answered under a name of its own.
            response = evolve(response, cost_usd=prices.cost_usd(response.usage))
        self._spent.apply(response)


class MeteredModel:
    """Sends every request to the model: within the budget, and keeping the `window` up to date."""

    def __init__(
        self, model: Model, budget: RequestBudget, window: ContextWindow, ids: UniqueIds
    ) -> None:
        self.window = window
        self._model = model
        self._budget = budget
        self._ids = ids

    @property
    def name(self) -> str:
        return self._model.name

    async def send(self, request: ModelRequest, emit: Emit) -> ResponseFinished:
        """Send a request, emit its events, and return the response. Raises `ModelError`."""

        def on_event(event: Event) -> None:
            if isinstance(event, ResponseFinished):
                self._budget.charge(event)
                event = evolve(event, context_window=self.window.tokens or event.context_window)
            emit(event)

        self._budget.admit()
        try:
            return await respond(self._model, request, self._ids, on_event)
        except TooLong as error:
            self.window.tokens = error.window or self.window.tokens
            raise
