"""Turns the SDK's errors into one line with the cause and the next step, and says what to retry."""

import math
import os
import re
import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

import anthropic

from agentrepl.core.text import scrub
from agentrepl.model.catalog import DEFAULT_MODEL
from agentrepl.model.protocol import (
    ContainerGone,
    MediaRejected,
    ModelError,
    RetryableError,
    ThinkingRejected,
    TooLong,
    ToolRefused,
)
from agentrepl.model.providers.claude.endpoints import Cloud, credential_variable

_DETAIL_CHARACTERS = 240
_CHECK_URL = "Check your network, and --base-url or ANTHROPIC_BASE_URL."

# An error inside a stream comes under status 200, so its type stands in.
_STATUS_OF_TYPE = {
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "timeout_error": 408,
    "rate_limit_error": 429,
    "api_error": 500,
    "overloaded_error": 529,
    # Bedrock's
    "throttlingException": 429,
    "modelTimeoutException": 408,
    "internalServerException": 500,
    "modelStreamErrorException": 500,
    "serviceUnavailableException": 503,
}
_RETRYABLE_CAUSES = {
    408: "The request timed out",
    409: "The request met a conflict",
    429: "The rate limit was reached",
    529: "The API is overloaded",
}
_ABOUT_SIZE = re.compile(r"too long|context (size|window|length|limit)", re.IGNORECASE)
_SIZES = re.compile(r"(\d+) tokens(?: > |\) exceeds the available context size \()(\d+)")
_LEAST_WINDOW_TOKENS = 500
_SERVER_TOOL = re.compile(r"(web)[ _](search)|(code)[ _](execution)", re.IGNORECASE)
_SWITCHED_OFF = re.compile(
    r"(not|n't) (\w+ )?(enabled|support|available|allow|permit|match)|disabled|unsupported|\boff\b",
    re.IGNORECASE,
)
_ABOUT_MEDIA = re.compile(r"\b(images?|pdfs?|document|pages)\b", re.IGNORECASE)
_MEDIA_CODES = ("image_dimensions_too_large", "media_processing_failed")
_BLOCK_PATH = re.compile(r"messages\.(\d{1,9})\.content\.(\d{1,9})")
_ABOUT_THINKING = re.compile(r"different conversation|signature|thinking\W* blocks?", re.IGNORECASE)


def explain_status_error(error: anthropic.APIStatusError, model: str, host: str) -> ModelError:
    status, headers = error.status_code, error.response.headers
    if status == 200:
        status = _STATUS_OF_TYPE.get(str(error.type), 400)
    detail = _detail(error)
    if (error.error_code or "").endswith("spend_limit_reached"):
        return ModelError(f"The spend limit was reached{detail}", "Raise it in the Claude Console.")
    if str(error.type) == "exceed_context_size_error":  # llama.cpp's, under 400 or 500
        return _too_long(detail, model, error.body)
    should_retry = headers.get("x-should-retry")
    is_retryable = status in _RETRYABLE_CAUSES or status >= 500
    if should_retry == "true" or (is_retryable and should_retry != "false"):
        cause = _RETRYABLE_CAUSES.get(status, f"The server failed with status {status}")
        return RetryableError(cause if status == 529 else cause + detail, _wait_seconds(headers))
    is_media = _ABOUT_MEDIA.search(detail) and not _ABOUT_SIZE.search(detail)
    if status == 400 and (is_media or error.error_code in _MEDIA_CODES):
        return MediaRejected(
            f"The API refused the request{detail}",
            "If it does so again, try another model or a new conversation.",
            tuple((int(at), int(index)) for at, index in _BLOCK_PATH.findall(str(error.body))),
        )
    return _permanent_error(status, detail, model, host)


def _permanent_error(status: int, detail: str, model: str, host: str) -> ModelError:
    refused = f"The API refused the request with status {status}{detail}"
    if "container" in detail.lower():
        return ContainerGone(refused, "Start a new conversation.")
    if (tool := _SERVER_TOOL.search(detail)) and _SWITCHED_OFF.search(detail):
        return ToolRefused(refused, "_".join(filter(None, tool.groups())).lower())
    match status:
        case 401:
            advice = f"Set {credential_variable(f'//{host}')} to a valid key."
            return ModelError(f"The API key was rejected{detail}", advice)
        case 402:
            return ModelError(f"Payment is needed{detail}", "Check billing in the Claude Console.")
        case 403:
            return ModelError(f"Access was denied{detail}", f"Check that your key may use {model}.")
        case 404 if "model" in detail.lower():
            example = "" if model == DEFAULT_MODEL else f", such as {DEFAULT_MODEL}"
            return ModelError(
                f"{host} has no model called {model}",
                f"Choose another with /model or --model{example}.",
            )
        case 404 | 405:
            return ModelError(
                f"{host} has no Messages API at that address{detail}",
                "Check --base-url or ANTHROPIC_BASE_URL, and --model.",
            )
    if status == 413 or _ABOUT_SIZE.search(detail):
        return _too_long(detail, model)
    kind = ThinkingRejected if _ABOUT_THINKING.search(detail) else ModelError
    return kind(refused, "If it does so again, try another model or a new conversation.")


def explain_cloud_error(
    error: anthropic.APIStatusError, model: str, host: str, cloud: Cloud
) -> ModelError:
    if error.status_code not in (401, 403, 404):
        return explain_status_error(error, model, host)
    return ModelError(
        f"{cloud.title} refused {model} with status {error.status_code}{_detail(error)}",
        f"{cloud.advice} Check too that the region offers this model to you.",
    )


def _too_long(detail: str, model: str, body: object = None) -> TooLong:
    cause = f"The conversation is too long for {model}{detail}"
    match body:
        case {"error": {"n_prompt_tokens": int(tokens), "n_ctx": int(window)}}:
            pass
        case _:
            sizes = _SIZES.search(detail)
            tokens, window = map(int, sizes.groups()) if sizes else (0, 0)
    is_credible = tokens >= window >= _LEAST_WINDOW_TOKENS
    return TooLong(cause, tokens, window) if is_credible else TooLong(cause, None, None)


def _detail(error: anthropic.APIStatusError) -> str:
    """Return the server's own words in brackets. A proxy's error page has none worth a line."""
    match error.api_message, error.body:
        case (str(said), _) | (_, {"message": str(said)} | [{"error": {"message": str(said)}}]):
            words = scrub(" ".join(said.split())).rstrip(".")
        case _:
            return ""
    if len(words) > _DETAIL_CHARACTERS:
        words = words[:_DETAIL_CHARACTERS] + "…"
    return f" ({words})" if words else ""


def _wait_seconds(headers: Mapping[str, str]) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            if math.isfinite(seconds := float(headers.get(name, "")) * scale):
                return max(0.0, seconds)
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0.0, date.timestamp() - time.time())
    return None


def explain_connection_error(
    error: anthropic.APIConnectionError, host: str, has_answered: bool
) -> ModelError:
    """Explain a connection that failed or was lost.

    A server that has never answered is likely the wrong one, so it gets few attempts.
    """
    timed_out = isinstance(error, anthropic.APITimeoutError)
    if has_answered:
        return RetryableError(
            f"{host} went silent" if timed_out else f"Lost the connection to {host}"
        )
    reason = " (timed out)" if timed_out else _system_reason(error)
    return ModelError(f"Could not reach {host}{reason}", _CHECK_URL, max_attempts=3)


def _system_reason(error: BaseException | None) -> str:
    """Return the operating system's words: the HTTP stack's may quote a header, key and all."""
    while error is not None:
        if isinstance(error, ssl.SSLError):
            return f" (TLS: {str(error.reason).replace('_', ' ').lower()})"
        if isinstance(error, socket.gaierror):
            return " (its name was not found)"
        if isinstance(error, OSError) and error.errno:
            return f" ({os.strerror(error.errno).lower()})"
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or error.__context__
    return ""
