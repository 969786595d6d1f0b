"""Reads the list of models that a server of either API gives."""

import re

from attrs import evolve

from agentrepl.core.json_data import Json, as_count, at
from agentrepl.model.catalog import ModelInfo, describe
from agentrepl.model.providers.openai.encoding import objects_in

_NOT_FOR_CHAT = re.compile(
    r"embed|rerank|moderation|whisper|transcribe|\btts\b|audio|realtime|dall-e|image|\bsora\b"
    r"|\bveo\b|davinci|babbage|turbo-instruct"
)
# OpenRouter's, vLLM's, LiteLLM's and Groq's. llama.cpp has it in `meta`.
_WINDOW_FIELDS = ("context_length", "max_model_len", "max_input_tokens", "context_window")


def parse_model_list(listing: object, provider: str) -> dict[str, ModelInfo]:
    """Return the models that can hold a conversation by id, newest first."""
    entries = objects_in(listing.get("data") if isinstance(listing, dict) else listing)
    entries.sort(key=lambda entry: -as_count(entry.get("created")))
    models = {}
    for entry in entries:
        if (
            isinstance(entry.get("id"), str)
            and entry["id"]
            and not _NOT_FOR_CHAT.search(entry["id"].lower())
        ):
            model_id = entry["id"].removeprefix("models/")  # Gemini's
            models[model_id] = _with_limits(describe(f"{provider}:{model_id}"), entry)
    return models


def _with_limits(info: ModelInfo, entry: Json) -> ModelInfo:
    windows = [*map(entry.get, _WINDOW_FIELDS), at(entry, "meta", "n_ctx")]
    most = as_count(at(entry, "top_provider", "max_completion_tokens"))
    return evolve(
        info,
        context_window=next(filter(None, map(as_count, windows)), info.context_window),
        max_tokens=min(most or info.max_tokens, info.max_tokens),
    )
