"""Gets one whole response out of a model, with retries that the user can see and stop."""

import asyncio
import itertools
import math
import random

from attrs import evolve

from agentrepl.core.blocks import StopReason, ToolResultBlock
from agentrepl.core.events import (
    Emit,
    ResponseDiscarded,
    ResponseFinished,
    RetryScheduled,
)
from agentrepl.model.deltas import Delta
from agentrepl.model.protocol import Model, ModelError, RetryableError
from agentrepl.model.request import ModelRequest
from agentrepl.model.response import ResponseBuilder, UniqueIds

FIRST_DELAY_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30
_LONGEST_WAIT_SECONDS = 300
_AFTER_RESULT = "A call's result may be the cause: go back with /rewind, or try another model."


async def respond(
    model: Model, request: ModelRequest, ids: UniqueIds, emit: Emit
) -> ResponseFinished:
    """Send a request until it is answered, emitting the response as it streams.

    Whatever streams is followed by its `ResponseFinished` or its `ResponseDiscarded`. Raises
    `ModelError` once another attempt is not worth making.
    """
    attempts = itertools.count(1)
    while True:
        attempt = next(attempts)
        try:
            return await _attempt(model, request, ResponseBuilder(model.name, ids), emit)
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
    model: Model, request: ModelRequest, builder: ResponseBuilder, emit: Emit
) -> ResponseFinished:
    def on_delta(delta: Delta) -> None:
        if event := builder.add(delta):
            emit(event)

    try:
        await model.stream(request, on_delta)
        _check_usable(builder, request)
        response = builder.finish(builder.stop_reason)
    except asyncio.CancelledError:
        if builder.response_id:
            emit(builder.finish(StopReason.INTERRUPTED))
        raise
    except Exception:
        if builder.has_content:
            emit(ResponseDiscarded(builder.response_id))
        if builder.is_complete and builder.stop_reason == StopReason.REFUSAL:  # it was paid for
            paid, own_id = builder.finish(StopReason.REFUSAL), f"{builder.response_id}_refused"
            emit(evolve(paid, response_id=own_id, blocks=(), broken_arguments={}))
        raise
    emit(response)
    return response


def _check_usable(builder: ResponseBuilder, request: ModelRequest) -> None:
    if not builder.is_complete:
        raise RetryableError("The response was cut short")
    if builder.stop_reason == StopReason.REFUSAL:
        why = f" ({' '.join(builder.stop_details.split())})" if builder.stop_details else ""
        has_result = any(type(block) is ToolResultBlock for block in request.messages[-1].blocks)
        advice = _AFTER_RESULT if has_result else "Reword it, or try another model."
        raise ModelError(f"The model declined to answer{why}", advice)
    if builder.stop_reason == StopReason.SCHEMA_FAILED:
        raise ModelError("The model's output did not fit its schema", "Try again.")
