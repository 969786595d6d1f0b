"""Errors in the shapes that hosted services send them."""

import json

import pytest

from agentrepl.model.errors import ModelServer, explain_status
from agentrepl.model.protocol import RetryableError, TooLong

SERVER = ModelServer("https://host/v1", "Chat Completions API", "KEY", "--base-url")


def explain(status, message, **fields):
    return explain_status(status, {}, {"error": {"message": message, **fields}}, "m", SERVER)


def relayed(status, raw, code=400):
    return explain(status, "Provider returned error", code=code, metadata={"raw": raw})


@pytest.mark.parametrize("status", [400, 200])
def test_an_overflow_behind_openrouter_is_recognised(status):
    inner = {"error": {"message": "prompt is too long: 210000 tokens > 200000 maximum"}}
    error = relayed(status, json.dumps(inner))
    assert (type(error), error.tokens, error.window) == (TooLong, 210_000, 200_000)


@pytest.mark.parametrize("raw", ["m is rate-limited upstream", '{"msg": "busy"}', "[" * 3000])
def test_openrouters_error_gives_the_providers_words(raw):
    error = relayed(200, raw, code=429)
    assert type(error) is RetryableError and raw[:100] in error.cause


@pytest.mark.parametrize(
    ("status", "message", "advice"),
    [
        (400, "API key not valid. Please pass a valid API key", "Set KEY to a valid key"),
        (404, "Your organization must be verified to use the model `m`", "your key may use m"),
        (404, "No endpoints found matching your data policy (Free model training)", "another"),
        (404, "No endpoints found that support tool use", "another model"),
    ],
)
def test_a_misleading_status_hides_neither_the_cause_nor_the_next_step(status, message, advice):
    error = explain(status, message)
    assert message in error.cause and advice in str(error)


@pytest.mark.parametrize(
    ("said", "seconds"), [("38.5s", 38.5), ("3h2m1s", 10_921), ("1m0s", 60), ("53ms", None)]
)
def test_geminis_wait_is_read_from_its_message(said, seconds):
    message = f"You exceeded your current quota. {'More words. ' * 30}\nPlease retry in {said}."
    assert explain(429, message).wait_seconds == seconds


def test_azures_rate_limit_inside_a_stream_is_retried():
    error = explain(200, "Too Many Requests", type="too_many_requests", code="too_many_requests")
    assert type(error) is RetryableError
