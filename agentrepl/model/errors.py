"""Turns any server's failure into one line with the cause and the next step, and says what to do.

The class of the `ModelError` says it: retry, compact, or go on without an image or a tool.
"""

import json
import math
import os
import re
import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import as_count
from agentrepl.core.regex import lazy_regex
from agentrepl.core.text import scrub
from agentrepl.model.protocol import (
    ContainerGone,
    MaxTokensRefused,
    MediaRejected,
    ModelError,
    OutputLimitTooHigh,
    RetryableError,
    SchemaRejected,
    SummaryRefused,
    ThinkingRejected,
    TooLong,
    ToolRefused,
)

_DETAIL_CHARACTERS = 240
_MAX_WORDS_CHARACTERS = 4000  # of a message, which is searched
_LEAST_WINDOW_TOKENS = 500
_TRY_ANOTHER = "If it does so again, try another model or a new conversation."

# An error inside a stream comes under status 200, so its type or its code stands in.
_STATUS_OF_TYPE = {
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "timeout_error": 408,
    "rate_limit_error": 429,
    "api_error": 500,
    "overloaded_error": 529,
    # OpenAI's
    "invalid_api_key": 401,
    "rate_limit_exceeded": 429,
    "server_error": 500,
    "server_is_overloaded": 529,
    "too_many_requests": 429,  # Azure's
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
_SPENT_CODES = ("spend_limit_reached", "insufficient_quota")
_SIZE_CODES = {"exceed_context_size_error", "context_length_exceeded"}
_MEDIA_CODES = {"image_dimensions_too_large", "media_processing_failed", "invalid_image_format"}

_ABOUT_SIZE = lazy_regex(
    r"too long|context[ _](size|window|length|limit)|model token limit|maximum prompt length"
    r"|maximum number of tokens|reduce the length",
    re.IGNORECASE,
)
# Each server's words for its window, and for the size of the prompt that did not fit.
_WINDOW = lazy_regex(
    r"(?:tokens > |available context size \(|maximum (?:context|prompt) length (?:is|of) "
    r"|model token limit: |number of tokens allowed \(|context limit: \d+ \+ \d+ > )(\d{1,9})"
)
_PROMPT_SIZES = (
    re.compile(r"(\d{1,9}) (?:in the messages|of text input|input tokens)"),
    re.compile(r"(\d{1,9}) tokens(?: > |\) exceeds)"),
    re.compile(r"(?:resulted in|requested:?(?: about)?|contains|context limit:) (\d{1,9})"),
    re.compile(r"token count \((\d{1,9})"),
)
_OUTPUT_LIMIT = lazy_regex(
    r"(?<!\+ )max_\w*tokens\W+(?:\d+ > |is too large: \d+\. This model supports at most |is \[1, "
    r"|must be less than or equal to `?)(\d{1,9})"
)
# What a server means by an error that it sends under a misleading status.
_STATUS_OF_WORDS = {
    "Invalid model name": 404,  # LiteLLM's
    "(No connected db)": 401,  # without a database, it can look up no key but its master key
    "Please pass a valid API key": 401,  # Gemini's
    "must be verified to use": 403,  # OpenAI's, of a model that it has
    "No endpoints ": 400,  # OpenRouter's, which goes on to say what ruled them out
}
_RETRY_IN = lazy_regex(r"Please retry in (?:(\d{1,4})h)?(?:(\d\d?)m)?(\d{1,5}(?:\.\d+)?)s")
_SERVER_TOOL = lazy_regex(r"(web)[ _](search)|(code)[ _](execution)", re.IGNORECASE)
_SWITCHED_OFF = lazy_regex(
    r"(not|n't) (\w+ )?(enabled|support|available|allow|permit|match)|disabled|unsupported|\boff\b",
    re.IGNORECASE,
)
_ABOUT_MEDIA = lazy_regex(r"\b(images?|image_url|pdfs?|document|pages)\b", re.IGNORECASE)
_NO_SIGHT = lazy_regex(
    r"image input is not supported|support (image|vision|multimodal)|not a multimodal model"
    r"|required for image input",
    re.IGNORECASE,
)
_BLOCK_PATH = lazy_regex(r"messages\.(\d{1,9})\.content\.(\d{1,9})")
_ABOUT_THINKING = lazy_regex(
    r"different conversation|signature|thinking\W* blocks?|encrypted[ _]content", re.IGNORECASE
)
_ABOUT_SCHEMA = lazy_regex(r"schema|parameters", re.IGNORECASE)
_TOOL_POSITION = lazy_regex(r"(?:function_declarations|tools(?!\[0\]\.function_d))[.\[](\d{1,4})")
_TOOL_NAME = lazy_regex(r"(?:function|tool) ['\"`]([\w-]+)['\"`]", re.IGNORECASE)


@frozen
class ModelServer:
    """Says where a server is, and holds the words with which errors speak of it."""

    url: str  # what comes before a request's path
    api: str  # such as "Messages API"
    key_variable: str  # empty if it is sent no key
    address_setting: str  # where the user sets `url`, such as "--base-url or OPENAI_BASE_URL"
    console: str = "your account with the provider"
    usual_model: str = ""  # one to suggest
    pull_command: str = ""  # what downloads a model to it

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def is_on_loopback(self) -> bool:
        return urlsplit(self.url).hostname in ("127.0.0.1", "localhost", "::1")


def explain_status(
    status: int, headers: Mapping[str, str], body: object, model: str, server: ModelServer
) -> ModelError:
    """Explain an error response. `body` is its JSON, and an error in a stream has status 200."""
    error, detail = _error_in(body), detail_of(body)
    codes = _codes(error)
    if status == 200:
        numbers = (int(code) for code in codes if re.fullmatch(r"[45]\d\d", code))
        status = next((_STATUS_OF_TYPE[c] for c in codes if c in _STATUS_OF_TYPE), 0)
        status = status or next(numbers, 400)
    if 300 <= status < 400:
        return _redirected(headers.get("location", ""), server)
    if any(code.endswith(_SPENT_CODES) for code in codes):
        return ModelError(f"The spend limit was reached{detail}", f"Raise it in {server.console}.")
    if _SIZE_CODES.intersection(codes) or (status >= 500 and _WINDOW.search(_words(error))):
        return _too_long(error, detail, model)
    if _NO_SIGHT.search(detail):  # under 404 and 500 too
        return MediaRejected(f"The API refused the request{detail}", _TRY_ANOTHER, ())
    should_retry = headers.get("x-should-retry")
    is_retryable = status in _RETRYABLE_CAUSES or status >= 500
    if should_retry == "true" or (is_retryable and should_retry != "false"):
        cause = _RETRYABLE_CAUSES.get(status, f"The server failed with status {status}")
        wait_seconds = _wait_seconds(headers, _words(error))
        return RetryableError(cause if status == 529 else cause + detail, wait_seconds)
    return _denied(status, detail, model, server) or _refused(status, body, model)


def _denied(status: int, detail: str, model: str, server: ModelServer) -> ModelError | None:
    """Explain an error that is about the key, the address or the model, and not the request."""
    if _SERVER_TOOL.search(detail) and _SWITCHED_OFF.search(detail):
        return None
    match next((meant for words, meant in _STATUS_OF_WORDS.items() if words in detail), status):
        case 401 if server.key_variable:
            advice = f"Set {server.key_variable} to a valid key."
            return ModelError(f"The API key was rejected{detail}", advice)
        case 401:
            advice = "Name the variable that holds it with key_env in the provider's settings."
            return ModelError(f"{server.host} wants an API key{detail}", advice)
        case 402:
            return ModelError(f"Payment is needed{detail}", f"Check billing in {server.console}.")
        case 403:
            return ModelError(f"Access was denied{detail}", f"Check that your key may use {model}.")
        case 404 | 405 if "container" in detail.lower():
            return None
        case 404 if "model" in detail.lower():
            usual = server.usual_model
            example = f", such as {usual}" if usual and usual != model else ""
            pull = server.pull_command and f" Or get it with: {server.pull_command} {model}"
            return ModelError(
                f"{server.host} has no model called {model}",
                f"Choose another with /model or --model{example}.{pull}",
            )
        case 404 | 405:
            return ModelError(
                f"{server.host} has no {server.api} at that address{detail}",
                f"Check {server.address_setting}, and --model.",
            )
    return None


def _refused(status: int, body: object, model: str) -> ModelError:
    """Explain an error that is about something in the request."""
    error, detail = _error_in(body), detail_of(body)
    refused = f"The API refused the request with status {status}{detail}"
    words = f"{_words(error)} {error.get('param') or ''}"
    if (tool := _SERVER_TOOL.search(detail)) and _SWITCHED_OFF.search(detail):
        return ToolRefused(refused, "_".join(filter(None, tool.groups())).lower())
    if error.get("param") == "reasoning.summary":
        return SummaryRefused(refused, "Set thinking = false in the provider's settings.")
    if "Use 'max_completion_tokens' instead" in words:
        return MaxTokensRefused(refused, "Remove max_output_tokens from the provider's settings.")
    if most := _OUTPUT_LIMIT.search(words):
        return OutputLimitTooHigh(refused, int(most[1]))
    name, position = _TOOL_NAME.search(words), _TOOL_POSITION.search(words)
    if (name or position) and _ABOUT_SCHEMA.search(words):
        return SchemaRejected(refused, name[1] if name else int(position[1]) if position else "")
    is_media = _ABOUT_MEDIA.search(detail) and not _ABOUT_SIZE.search(detail)
    if status == 400 and (is_media or _MEDIA_CODES.intersection(_codes(error))):
        blocks = tuple((int(at), int(index)) for at, index in _BLOCK_PATH.findall(str(body)))
        return MediaRejected(f"The API refused the request{detail}", _TRY_ANOTHER, blocks)
    if "container" in detail.lower():
        return ContainerGone(refused, "Start a new conversation.")
    if status == 413 or _ABOUT_SIZE.search(words):
        return _too_long(error, detail, model)
    if "retention" in words.lower():
        advice = "Choose a model without that requirement, such as claude-opus-5-5, with /model."
        return ModelError(refused, advice)
    return (ThinkingRejected if _ABOUT_THINKING.search(detail) else ModelError)(
        refused, _TRY_ANOTHER
    )


def _redirected(location: str, server: ModelServer) -> ModelError:
    target = scrub(re.sub(r"[^/]*@|[?#].*", "", location))[:_DETAIL_CHARACTERS] or "elsewhere"
    return ModelError(
        f"{server.host} redirects to {target}, and no request or key is sent along a redirect",
        f"If you trust that address, give it in {server.address_setting}.",
    )


def _too_long(error: Mapping[str, object], detail: str, model: str) -> TooLong:
    cause, words = f"The conversation is too long for {model}{detail}", _words(error)
    match error:
        case {"n_prompt_tokens": int(tokens), "n_ctx": int(window)}:  # llama.cpp's
            tokens, window = as_count(tokens), as_count(window)
        case _:
            tokens = next((int(m[1]) for size in _PROMPT_SIZES if (m := size.search(words))), 0)
            window = int(found[1]) if (found := _WINDOW.search(words)) else 0
    if window < _LEAST_WINDOW_TOKENS:
        return TooLong(cause, None, None)
    return TooLong(cause, tokens or None, window)


def _error_in(body: object) -> Mapping[str, object]:
    """Return the object that describes the error, wherever this server puts it."""
    match body:
        case {"error": {"metadata": {"raw": str(raw)}} as outer} if raw.strip():
            return {**outer, "message": _relayed_words(raw[:_MAX_WORDS_CHARACTERS])}
        case {"error": dict(error)} | [{"error": dict(error)}, *_]:
            return error
        case {"message": str()}:
            return dict(body) if isinstance(body, dict) else {}
        case {"error": str(said)} | {"detail": str(said)}:
            return {"message": said}
    return {}


def _relayed_words(raw: str) -> str:
    """Return what a provider told OpenRouter, whose own message gives no cause."""
    with suppress(ValueError, RecursionError):
        return _words(_error_in(json.loads(raw))) or raw
    return raw


def _codes(error: Mapping[str, object]) -> list[str]:
    details = error.get("details")
    code = details.get("error_code") if isinstance(details, dict) else None
    return [str(each) for each in (code, error.get("code"), error.get("type")) if each]


def _words(error: Mapping[str, object]) -> str:
    said = error.get("message")
    return " ".join(said[:_MAX_WORDS_CHARACTERS].split()) if isinstance(said, str) else ""


def detail_of(body: object) -> str:
    """Return the server's own words in brackets. A proxy's error page has none worth a line."""
    words = scrub(_words(_error_in(body))).rstrip(".")
    if len(words) > _DETAIL_CHARACTERS:
        words = words[:_DETAIL_CHARACTERS] + "…"
    return f" ({words})" if words else ""


def _wait_seconds(headers: Mapping[str, str], words: str) -> float | None:
    from email.utils import parsedate_to_datetime  # slow, and here the HTTP client has loaded it

    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            if math.isfinite(seconds := float(headers.get(name, "")) * scale):
                return max(0.0, seconds)
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0.0, date.timestamp() - time.time())
    if said := _RETRY_IN.search(words):  # Gemini sends no header
        hours, minutes, seconds = map(float, said.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    return None


def explain_lost_connection(
    error: Exception, server: ModelServer, *, timed_out: bool, has_answered: bool
) -> ModelError:
    """Explain a connection that failed or was lost.

    A server that has never answered is likely the wrong one, so it gets few attempts.
    """
    host = server.host
    if has_answered:
        return RetryableError(
            f"{host} went silent" if timed_out else f"Lost the connection to {host}"
        )
    reason = " (timed out)" if timed_out else _system_reason(error)
    first = "Start the server, or check" if server.is_on_loopback else "Check your network, and"
    advice = f"{first} {server.address_setting}."
    return ModelError(f"Could not reach {host}{reason}", advice, max_attempts=3)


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
