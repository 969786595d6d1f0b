"""Sends requests to the model within its window and the budget, and puts a price on each."""

from copy import copy

from attrs import evolve

from agentrepl.agent.budget import RequestBudget
from agentrepl.core.config.settings import ApiSettings
from agentrepl.core.events import Emit, Event, Level, Noticed, ResponseFinished, Usage
from agentrepl.core.runtime.errors import UsageError
from agentrepl.model.catalog import (
    BYTES_PER_TOKEN,
    ContextWindow,
    ModelInfo,
    describe,
    highest_output_tokens,
)
from agentrepl.model.fitting import output_room, window_if_cut
from agentrepl.model.protocol import (
    Model,
    OutputLimitTooHigh,
    SummaryRefused,
    TooLong,
)
from agentrepl.model.provider import RemoteModel
from agentrepl.model.request import ModelRequest
from agentrepl.model.response import UniqueIds
from agentrepl.model.retries import respond

RAISE_CONTEXT = (
    "Give the server a larger context (for Ollama, set OLLAMA_CONTEXT_LENGTH=32768 and restart "
    "it), and then choose the model again with /model."
)


class MeteredModel:
    """Sends every request to the model: within the budget, and fitted to the `window`.

    It learns the window from the server's list, its errors and its counts.
    """

    def __init__(
        self, model: Model, budget: RequestBudget, window: ContextWindow, ids: UniqueIds
    ) -> None:
        self.window = window
        self.has_answered = False
        self._model = model
        self._budget = budget
        self._ids = ids
        self._looked_up: ModelInfo | None = None
        self._bytes_per_token: float = BYTES_PER_TOKEN  # by the server's last count

    @property
    def name(self) -> str:
        return self._model.name

    @property
    def settings(self) -> ApiSettings:
        return self._model.choice.settings if self._model.choice else ApiSettings()

    @property
    def max_request_bytes(self) -> int | None:
        return self._model.history_rules.max_request_bytes()

    @property
    def highest_output_tokens(self) -> int | None:
        """Return a limit above the usual one that the model, its window and the user allow."""
        choice, highest = self._model.choice, highest_output_tokens(self.name)
        if not choice or choice.has_set_output_limit or not highest:
            return None
        return highest if highest < (self.window.tokens or 0) else None

    def with_effort(self, effort: str) -> "MeteredModel":
        """Return this model with another effort, under the same budget and window."""
        other = copy(self)
        if isinstance(self._model, RemoteModel):
            other._model = self._model.with_effort(effort)
        return other

    async def sibling(self, name: str) -> "MeteredModel":
        """Return another model of this provider, under the same budget. Raises `UsageError`."""
        if not isinstance(self._model, RemoteModel):
            raise UsageError("the model is fixed")
        other = self._model.sibling(name)
        window = ContextWindow(other.choice.info.context_window)
        metered = MeteredModel(other, self._budget, window, self._ids)
        await metered.look_up()
        if self._budget.has_cost_limit and other.choice.info.prices is None:
            raise UsageError("its prices are not known, so the cost limit would not hold")
        return metered

    async def look_up(self) -> None:
        """Find out the window and the prices, once for each choice of a model."""
        model = self._model
        if isinstance(model, RemoteModel) and model.choice.info is not self._looked_up:
            was_known = bool(model.choice.info.context_window)
            await model.look_up()
            self._looked_up = model.choice.info
            if not was_known:
                self.window.tokens = self.window.tokens or model.choice.info.context_window

    async def send(self, request: ModelRequest, emit: Emit) -> ResponseFinished:
        """Send a request, emit its events, and return the response. Raises `ModelError`."""

        def on_event(event: Event) -> None:
            if isinstance(event, ResponseFinished):
                event = self._metered(event)
                self._budget.charge(event)
            emit(event)

        await self.look_up()
        self._refuse_what_would_be_cut(request)
        self._budget.admit()
        response = await self._respond(request, on_event)
        self.has_answered = True
        if window := window_if_cut(request, response.usage):
            self.window.tokens = self.window.cut_at = window
            emit(_cut_notice(request, response.usage))
        elif not response.usage.web_searches:  # a search's usage sums several requests
            self._note_count(request, response.usage.prompt_tokens)
        return self._metered(response)

    async def _respond(self, request: ModelRequest, emit: Emit) -> ResponseFinished:
        """Get a response, asking for less output for as long as that is what the server minds."""
        choice, fitted = self._model.choice, self._fitted(request)
        while True:
            asked = fitted.max_tokens or 0
            try:
                return await respond(self._model, fitted, self._ids, emit)
            except OutputLimitTooHigh as error:
                if not choice or not 0 < error.most < asked:
                    raise
                choice.info = self._looked_up = evolve(choice.info, max_tokens=error.most)
                fitted = evolve(fitted, max_tokens=error.most)
            except SummaryRefused as error:
                if not (choice and choice.info.adaptive_thinking):
                    raise
                choice.info = self._looked_up = evolve(choice.info, adaptive_thinking=False)
                emit(Noticed(f"Going on without showing the model's thinking. {error.cause}."))
            except TooLong as error:
                self.window.tokens = error.window or self.window.tokens
                if not error.window or (error.tokens or 0) >= error.window:
                    raise
                prompt = error.tokens or self._estimate(request)
                room = output_room(prompt, error.window)
                if room >= asked or prompt + room > error.window:
                    raise
                fitted = evolve(fitted, max_tokens=room)

    def _fitted(self, request: ModelRequest) -> ModelRequest:
        if not (choice := self._model.choice):
            return request
        most = request.max_tokens or choice.info.max_tokens
        if (window := self.window.tokens) and window // 8 < most:  # or there is always room
            most = min(most, output_room(self._estimate(request), window))
        return evolve(request, max_tokens=most)

    def _estimate(self, request: ModelRequest) -> int:
        return int(request.size / self._bytes_per_token)

    def _note_count(self, request: ModelRequest, tokens: int) -> None:
        if tokens:
            self._bytes_per_token = min(max(request.size / tokens, 2), 6)

    def _refuse_what_would_be_cut(self, request: ModelRequest) -> None:
        """Raise the error that a server which cuts prompts should raise itself."""
        window = self.window.tokens
        if window and window == self.window.cut_at and (tokens := self._estimate(request)) > window:
            cause = f"The conversation is too long for the server's window of {window:,} tokens"
            raise TooLong(cause, tokens, window)

    def _metered(self, response: ResponseFinished) -> ResponseFinished:
        """Give a response its window and its cost, even if a gateway answered by another name."""
        choice, cost_usd = self._model.choice, response.cost_usd
        prices = choice.info.prices if choice else describe(self.name).prices
        if prices and (cost_usd is None or (choice and choice.set_prices)):
            cost_usd = prices.cost_usd(response.usage)
        window = self.window.tokens or response.context_window
        return evolve(response, cost_usd=cost_usd, context_window=window)


def _cut_notice(request: ModelRequest, usage: Usage) -> Noticed:
    return Noticed(
        f"The server read only {usage.prompt_tokens:,} of about "
        f"{request.size // BYTES_PER_TOKEN:,} tokens, so the model missed part of the "
        f"conversation. Requests now keep within that. {RAISE_CONTEXT}",
        Level.WARNING,
    )
