"""Implements `Provider` for any endpoint, in whichever of the three APIs it speaks."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple, Protocol

from attrs import evolve

from agentrepl.core.blocks import ServerResultBlock, ServerToolUseBlock, TextBlock, schema_of
from agentrepl.core.config.settings import ApiName
from agentrepl.core.json_data import Json, as_count, at
from agentrepl.core.text import scrub_json
from agentrepl.model.catalog import ModelInfo
from agentrepl.model.errors import ModelServer, explain_status
from agentrepl.model.history import message_if_any
from agentrepl.model.protocol import (
    MaxTokensRefused,
    ModelChoice,
    ModelError,
    RetryableError,
    SchemaRejected,
)
from agentrepl.model.provider import Decoder
from agentrepl.model.providers.claude import messages_api
from agentrepl.model.providers.openai import chat_api, model_list, responses_api
from agentrepl.model.providers.openai.encoding import objects_in
from agentrepl.model.providers.table import Endpoint
from agentrepl.model.request import Message, ModelRequest
from agentrepl.model.transport import DONE, Transport

_LOCAL_IDLE_SECONDS = 600.0  # a laptop is silent while it loads a model and reads a long prompt
_OLLAMA_API = "/../api"  # beside /v1
_SERVER_BLOCKS = ServerToolUseBlock, ServerResultBlock


class _Encoder(Protocol):
    def encode(self, request: ModelRequest, choice: ModelChoice) -> bytes: ...


class _GatewayEncoder:
    """Encodes for the Messages API, less what only Anthropic runs unless the settings offer it."""

    def __init__(self, endpoint: Endpoint) -> None:
        api = endpoint.settings
        self._has_server_tools = api.web_search or api.code_execution
        self._encoder = messages_api.RequestEncoder(api)

    def encode(self, request: ModelRequest, choice: ModelChoice) -> bytes:
        if not self._has_server_tools:
            tools = tuple(tool for tool in request.tools if schema_of(tool) is not None)
            messages = (kept for each in request.messages for kept in _without_server_calls(each))
            request = evolve(request, tools=tools, messages=tuple(messages), container="")
        return self._encoder.encode(request, choice)


def _without_server_calls(message: Message) -> list[Message]:
    blocks = tuple(
        TextBlock.of(block.text) if isinstance(block, TextBlock) and block.may_cite else block
        for block in message.blocks
        if not isinstance(block, _SERVER_BLOCKS)
    )
    return [message] if blocks == message.blocks else message_if_any(message.role, blocks)


class _Api(NamedTuple):
    title: str
    path: str
    new_encoder: Callable[[Endpoint], _Encoder]
    new_decoder: Callable[[], Decoder]
    last_events: tuple[str, ...] = ()


_APIS: dict[ApiName, _Api] = {
    "chat": _Api(
        "Chat Completions API", "/chat/completions", chat_api.ChatEncoder, chat_api.ChatDecoder
    ),
    "responses": _Api(
        "Responses API",
        "/responses",
        responses_api.ResponsesEncoder,
        responses_api.ResponsesDecoder,
        ("response.completed", "response.incomplete"),
    ),
    "messages": _Api(
        "Messages API", "/messages", _GatewayEncoder, messages_api.StreamDecoder, ("message_stop",)
    ),
}


class HttpProvider:
    """Speaks to one endpoint over the shared transport, with that endpoint's key or with none."""

    # A history may hold Claude's calls from before, and private state may cover what preceded it.
    history_rules = messages_api.ClaudeHistoryRules(needs_signatures=False)
    has_web_search = False

    def __init__(self, endpoint: Endpoint) -> None:
        row = endpoint.row
        self.api = endpoint.settings
        self.credential_variable = row.key_variable
        self._endpoint = endpoint
        self._wire = _APIS[row.api]
        self._encoder = self._wire.new_encoder(endpoint)
        root, mark, query = row.url.partition("?")
        self._query = mark + query  # such as Azure's version
        pull = "ollama pull" if row.has_ollama_api else ""
        server = ModelServer(
            root, self._wire.title, row.key_variable, endpoint.url_source, pull_command=pull
        )
        idle_seconds = self.api.timeout_seconds or (_LOCAL_IDLE_SECONDS if row.is_local else None)
        self._transport = Transport(server, _headers(endpoint), idle_seconds)

    def encode(self, request: ModelRequest, choice: ModelChoice) -> bytes:
        return self._encoder.encode(request, choice)

    def new_decoder(self) -> Decoder:
        return self._wire.new_decoder()

    async def send(self, model: str, body: bytes, on_chunk: Callable[[Json], None]) -> None:
        def on_event(chunk: Json) -> None:
            if chunk.get("type") == "response.failed":
                raise explain_status(200, {}, chunk.get("response"), model, self._transport.server)
            if chunk is not DONE:
                on_chunk(chunk)

        def is_last(chunk: Json) -> bool:
            return chunk is DONE or chunk.get("type") in self._wire.last_events

        self._check_key()
        path = self._wire.path + self._query
        try:
            await self._transport.stream(path, model, body, on_event, is_last)
        except SchemaRejected as error:
            # A position is among the tools that were sent, which may lack Anthropic's own.
            sent = json.loads(body).get("tools", [])
            if isinstance(error.tool, int) and error.tool < len(sent):
                error.tool = sent[error.tool].get("function", sent[error.tool])["name"]
            raise
        except MaxTokensRefused as error:  # an Azure deployment's name need not tell its model
            if self._endpoint.row.api != "chat" or "max_tokens" not in json.loads(body):
                raise  # a gateway wrote that field, so another attempt would be the same
            self._rename_output_limit(model)
            raise RetryableError(error.cause, wait_seconds=0) from error

    async def list_models(self) -> dict[str, ModelInfo]:
        self._check_key()
        if self._endpoint.row.api == "messages":
            listing = await self._transport.get_json(f"/models{self._query or '?limit=1000'}")
            models = messages_api.parse_model_list(scrub_json(listing))
        else:
            listing = await self._transport.get_json(f"/models{self._query}")
            models = model_list.parse_model_list(scrub_json(listing), self._endpoint.name)
        if not models:
            raise ModelError(f"{self._endpoint.host} listed no models", "")
        return models

    async def window_of(self, model_id: str) -> int | None:
        if not self._endpoint.row.has_ollama_api:
            return None
        self._check_key()
        return await _ollama_window(self._transport, model_id)

    async def warm_up(self) -> None:
        await self._transport.warm_up()

    async def aclose(self) -> None:
        await self._transport.aclose()

    def _rename_output_limit(self, model: str) -> None:
        """Send this model `max_completion_tokens` from the next request on."""
        row = self._endpoint.row
        pattern = "|".join(filter(None, (row.completion_limit_models, f"^{re.escape(model)}$")))
        self._endpoint = evolve(self._endpoint, row=evolve(row, completion_limit_models=pattern))
        self._encoder = self._wire.new_encoder(self._endpoint)

    def _check_key(self) -> None:
        if problem := self._endpoint.key_problem:
            raise ModelError(problem, "Set it to your key, and start again.")


async def _ollama_window(transport: Transport, model_id: str) -> int | None:
    """Load a model, as its first request would, and return the window that it was given.

    Only a loaded model has one, as it depends on the machine's memory, and Ollama cuts a longer
    prompt without a word. Raises `ModelError`.
    """
    await transport.get_json(f"{_OLLAMA_API}/generate", {"model": model_id}, _LOCAL_IDLE_SECONDS)
    names = model_id.lower(), f"{model_id.lower()}:latest"
    running = await transport.get_json(f"{_OLLAMA_API}/ps")
    for entry in objects_in(at(running, "models")):
        match entry:
            case {"name": str(name), "context_length": int(window)} if name.lower() in names:
                return window if as_count(window) > 1 else None
    return None


def _headers(endpoint: Endpoint) -> dict[str, str]:
    key = endpoint.key
    headers = {"authorization": f"Bearer {key}"} if key else {}
    if endpoint.row.api == "messages":  # such servers differ in which header they read
        headers |= {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}
    return headers
