"""Gets one whole response out of a model, with retries that the user can see and stop."""

import asyncio
import itertools
import math
import random

from agentrepl.core.blocks import StopReason
from agentrepl.core.events import (
    Emit,
    ResponseDiscarded,
    ResponseFinished,
    RetryScheduled,
)
from agentrepl.core.json_data import Json
from agentrepl.model.protocol import Model, ModelError, ModelRequest, RetryableError
from agentrepl.model.providers.claude.stream import Accumulator, Ids

FIRST_DELAY_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30
_LONGEST_WAIT_SECONDS = 300


async def respond(model: Model, request: ModelRequest, ids: Ids, emit: Emit) -> ResponseFinished:
    """Whatever streams is followed by its `ResponseFinished` or its `ResponseDiscarded`."""
    attempts = itertools.count(1)
    while True:
        attempt = next(attempts)
        try:
            return await _attempt(model, request, Accumulator(model.name, ids), emit)
        except ModelError as error:
            if attempt >= error.max_attempts:
                raise
            delay = _delay_seconds(error, attempt)
            emit(RetryScheduled(error.cause, attempt + 1, error.max_attempts, delay))
        await asyncio.sleep(delay)


def _delay_seconds(error: ModelError, attempt: int) -> float:
    if error.wait_seconds is None:
        backoff = min(FIRST_DELAY_SECONDS * 2.0 ** (attempt - 1), _LONGEST_BACKOFF_SECONDS)
        return backoff * random.uniform(0.75, 1)
    if error.wait_seconds > _LONGEST_WAIT_SECONDS:
        minutes = math.ceil(error.wait_seconds / 60)
        raise ModelError(error.cause, f"Try again in {minutes} minutes.") from error
    return error.wait_seconds


async def _attempt(
    model: Model, request: ModelRequest, partial: Accumulator, emit: Emit
) -> ResponseFinished:
    def receive(event: Json) -> None:
        if delta := partial.feed(event):
            emit(delta)

    try:
        await model.stream(request, receive)
        _check_usable(partial)
        response = partial.finish(partial.stop_reason)
    except asyncio.CancelledError:
        if partial.response_id:
            emit(partial.finish(StopReason.INTERRUPTED))
        raise
    except Exception:
        if partial.has_content:
            emit(ResponseDiscarded(partial.response_id))
        raise
    emit(response)
    return response


def _check_usable(partial: Accumulator) -> None:
    if not partial.response_id:
        raise ModelError(
            "The server's answer was not a Messages API stream",
            "Check --base-url, ANTHROPIC_BASE_URL and any proxy.",
            max_attempts=3,
        )
    if not partial.is_complete:
        raise RetryableError("The response was cut short")
    if partial.stop_reason == "refusal":
        why = f" ({' '.join(partial.stop_details.split())})" if partial.stop_details else ""
        raise ModelError(f"The model declined to answer{why}", "Reword it, or try another model.")
    if partial.stop_reason == "schema_enforcement_failed":
        raise ModelError("The model's output did not fit its schema", "Try again.")
