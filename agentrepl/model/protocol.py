"""Defines all that the agent knows of a model, and how the user chooses another."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from attrs import evolve

from agentrepl.core.config.settings import ApiSettings
from agentrepl.core.text import scrub
from agentrepl.model.catalog import ModelInfo, describe
from agentrepl.model.deltas import OnDelta
from agentrepl.model.history import HistoryRules
from agentrepl.model.request import ModelRequest


class ModelChoice:
    """Holds the model and the effort that the next request asks for.

    `list_models` returns what there is to choose from, newest first, or raises `ModelError`.
    """

    def __init__(
        self,
        name: str,
        effort: str | None,
        api: ApiSettings,
        list_models: Callable[[], Awaitable[dict[str, ModelInfo]]],
    ) -> None:
        self.effort = effort  # it is sent only to a model that has it
        self.list_models = list_models
        self._api = api
        self.select(name, describe(name))

    def select(self, name: str, info: ModelInfo) -> None:
        """Change the model. The user's settings for the server override its `info`."""
        api = self._api
        self.name = scrub(name)
        self.info = evolve(
            info,
            context_window=api.context_window or info.context_window,
            max_tokens=api.max_output_tokens or info.max_tokens,
            adaptive_thinking=info.adaptive_thinking if api.thinking is None else api.thinking,
        )


class Model(Protocol):
    """Answers requests. A conversation shares one with its subagents, so streams may overlap."""

    @property
    def name(self) -> str: ...

    @property
    def choice(self) -> ModelChoice | None:
        """Return the means to change the model and its effort, or None if they are fixed."""

    @property
    def history_rules(self) -> HistoryRules: ...

    async def warm_up(self) -> None:
        """Get ready for the first request. What goes wrong here is reported by that request."""

    async def stream(self, request: ModelRequest, on_delta: OnDelta) -> None:
        """Send the request once, and pass on the response as it comes. Raises `ModelError`."""

    async def aclose(self) -> None: ...
