"""Implements the model that can move from one provider to another in mid-conversation."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack

from attrs import evolve

from agentrepl.core.blocks import ContentBlock
from agentrepl.core.config.settings import Settings
from agentrepl.core.credentials import withhold_variable
from agentrepl.core.runtime.errors import UsageError
from agentrepl.model.catalog import ModelInfo
from agentrepl.model.deltas import Delta, OnDelta, ResponseStarted
from agentrepl.model.history import HistoryRules
from agentrepl.model.protocol import ModelError, ModelList, Route
from agentrepl.model.provider import Provider, RemoteModel, list_or_catalogue
from agentrepl.model.providers import discovery
from agentrepl.model.providers.claude.provider import ClaudeProvider
from agentrepl.model.providers.table import (
    DEFAULT_PROVIDER,
    Endpoint,
    find_endpoint,
    join_model,
    matches,
    provider_names,
    split_model,
)
from agentrepl.model.request import Message, ModelRequest


class RoutedModel(RemoteModel):
    """Sends each request to the provider that the model's name begins with.

    A provider is made when it is first needed, and kept until the end.
    """

    def __init__(self, settings: Settings, name: str, base_urls: dict[str, str]) -> None:
        self._settings = settings
        self._base_urls = base_urls
        self._made: dict[str, Provider] = {}
        self._current = split_model(name, settings)[0]
        super().__init__(self._provider(self._current), name, settings.effort)

    @property
    def history_rules(self) -> HistoryRules:
        return _CurrentRules(self)

    async def stream(self, request: ModelRequest, on_delta: OnDelta) -> None:
        provider = self._current

        def with_provider(delta: Delta) -> None:
            if type(delta) is ResponseStarted and delta.model:
                delta = delta._replace(model=f"{provider}:{delta.model}")
            on_delta(delta)

        await super().stream(request, on_delta if provider == DEFAULT_PROVIDER else with_provider)

    async def aclose(self) -> None:
        async with AsyncExitStack() as afterwards:
            for provider in self._made.values():
                afterwards.push_async_callback(provider.aclose)

    def _route(self, name: str, info: ModelInfo) -> Route:
        provider, model_id = split_model(name, self._settings)
        name = join_model(provider, model_id, self._settings)
        if provider != self._current and (problem := self._key_problem(provider)):
            raise UsageError(f"{problem}. Set it to your key, and start again.")
        self.provider, self._current = self._provider(provider), provider
        if provider != DEFAULT_PROVIDER:
            info = _with_reasoning(info, model_id, self._endpoint(provider))
            withhold_variable(self.provider.credential_variable)
        return Route(name, model_id, info, self.provider.api)

    async def _list_models(self) -> ModelList:
        names = [self._current, DEFAULT_PROVIDER, *provider_names(self._settings)]
        lists = await asyncio.gather(*map(self._list_one, dict.fromkeys(names)))
        return ModelList(
            {provider: models for each in lists for provider, models in each.models.items()},
            [problem for each in lists for problem in each.problems],
        )

    async def _list_one(self, provider: str) -> ModelList:
        """List a provider's models under their full names, or none if it is not set up."""
        try:
            if provider != self._current and not await asyncio.to_thread(self._is_set_up, provider):
                return ModelList({provider: {}}, [])
            if provider == DEFAULT_PROVIDER:
                models, problems = await list_or_catalogue(self._provider(provider))
            else:
                models, problems = await self._provider(provider).list_models(), []
        except (ModelError, UsageError) as error:
            cause = error.cause if isinstance(error, ModelError) else str(error).rstrip(".")
            return ModelList({provider: {}}, [f"{provider}: {cause}."])
        named = {join_model(provider, id_, self._settings): info for id_, info in models.items()}
        return ModelList({provider: named}, problems)

    def _is_set_up(self, provider: str) -> bool:
        if provider in self._made or provider in self._base_urls:
            return True
        if provider == DEFAULT_PROVIDER:
            return discovery.is_claude_set_up(self._settings)
        return bool(discovery.sign_of(self._endpoint(provider)))

    def _key_problem(self, provider: str) -> str:
        if provider != DEFAULT_PROVIDER:
            return self._endpoint(provider).key_problem
        has_key = discovery.is_claude_set_up(self._settings)
        return "" if has_key else "Claude needs a key, and ANTHROPIC_API_KEY is not set"

    def _endpoint(self, provider: str) -> Endpoint:
        return find_endpoint(provider, self._settings, self._base_urls.get(provider))

    def _provider(self, name: str) -> Provider:
        if name in self._made:
            return self._made[name]
        if name == DEFAULT_PROVIDER:
            made: Provider = ClaudeProvider.from_settings(self._settings, self._base_urls.get(name))
        else:
            from agentrepl.model.providers.http_provider import HttpProvider  # Claude is spared it

            made = HttpProvider(self._endpoint(name))
        return self._made.setdefault(name, made)


class _CurrentRules(HistoryRules):
    """Follows the rules of whichever provider a model has at the time."""

    def __init__(self, model: RemoteModel) -> None:
        self._model = model

    def max_request_bytes(self) -> int | None:
        return self._model.provider.history_rules.max_request_bytes()

    def can_send(self, block: ContentBlock) -> bool:
        return self._model.provider.history_rules.can_send(block)

    def after_edit(self, messages: Sequence[Message]) -> list[Message]:
        return self._model.provider.history_rules.after_edit(messages)

    def abandon_server_calls(
        self, messages: Sequence[Message], call_ids: Collection[str]
    ) -> list[Message]:
        return self._model.provider.history_rules.abandon_server_calls(messages, call_ids)


def _with_reasoning(info: ModelInfo, model_id: str, endpoint: Endpoint) -> ModelInfo:
    """Return `info` with the efforts that this provider takes, which a model's maker may not."""
    row = endpoint.row
    if row.api == "messages":
        return info
    reasons = bool(endpoint.settings.thinking) or matches(row.reasoning_models, model_id)
    return evolve(info, adaptive_thinking=reasons, efforts=row.efforts if reasons else ())
