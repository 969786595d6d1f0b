"""Offers an agent's models, efforts, modes and commands, and passes on what the user chooses."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from agentrepl.agent.acp.client import EFFORT, MODE, MODEL, AgentClient, RequestRefused
from agentrepl.agent.acp.profiles import Profile
from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.core.capabilities import CustomCommand, ModelOption
from agentrepl.core.decision import Mode
from agentrepl.core.events import EffortChanged, Emit, Event, ModelChanged, Noticed
from agentrepl.core.runtime.errors import UsageError
from agentrepl.model.protocol import ModelError
from agentrepl.store.importers import fields

TRUST_HOOK, AGENT_MODE = "trust-hook", "agent-mode"  # the commands that we answer ourselves


class AgentChoices:
    """Implements the `models` and `commands` capabilities. A choice precedes the next prompt."""

    connect: Callable[[], Awaitable[None]]

    def __init__(
        self,
        profile: Profile,
        client: AgentClient,
        policy: LivePolicy,
        emit: Emit,
        model: str,
        effort: str,
        stored: Sequence[Event],
    ) -> None:
        self.on_load: Callable[[], None] = lambda: None
        self._profile = profile
        self._client = client
        self._policy = policy
        self._emit = emit
        efforts = [each.effort or "" for each in stored if type(each) is EffortChanged]
        self._wanted = {MODEL: model, EFFORT: effort or ["", *efforts][-1], MODE: ""}
        self._usual: dict[str, str] = {}  # what the agent began with
        self._mode_sent = "", 0  # with the launch that it was sent to

    @property
    def label(self) -> str:
        """Return the agent's name with its model, as the status line shows them."""
        option = self._client.options.get(MODEL)
        return self._named(self._wanted[MODEL] or (option.current if option else ""))

    @property
    def stored_name(self) -> str:
        """Return the same, but with a model only if the user chose it."""
        return self._named(self._wanted[MODEL])

    @property
    def efforts(self) -> Sequence[str]:
        return [each for each in self._values(EFFORT) if each != "default"]

    @property
    def effort(self) -> str | None:
        return self._wanted[EFFORT] or None

    async def list_models(self) -> tuple[list[ModelOption], Sequence[str]]:
        try:
            await self.connect()
        except ModelError as error:
            return [], [str(error)]
        options = [ModelOption(name) for name in self._values(MODEL)]
        return options, [] if options else [f"{self._profile.name} lists no models."]

    def names_provider(self, name: str) -> bool:
        return False

    def set_model(self, name: str) -> None:
        if MODEL not in self._client.options:
            raise UsageError(f"{self._profile.name} offers no choice of model.")
        self._wanted[MODEL] = name
        self._emit(ModelChanged(self.label, None, 0, False, ()))
        self._emit(Noticed(f"The model is now {name}."))

    def set_effort(self, effort: str | None) -> None:
        self._wanted[EFFORT] = effort or ""
        self._emit(EffortChanged(effort))

    def set_agent_mode(self, name: str) -> str:
        """Choose one of the agent's own modes. Return what to tell the user."""
        modes, agent = self._values(MODE), self._profile.name
        if name in modes:
            self._wanted[MODE] = name
            return f"{agent}'s own mode is {name} from the next prompt on."
        now = self._mode() or self._client.options[MODE].current if modes else ""
        return (
            f"{agent}'s own mode is {now}. It has: {', '.join(modes)}."
            if modes
            else f"{agent} has no modes."
        )

    async def apply(self) -> None:
        """Send the choices. Raises `ModelError` for a model that the agent will not take."""
        client = self._client
        for category, option in client.options.items():
            self._usual.setdefault(category, option.current)
        if model := self._wanted[MODEL]:
            await self._choose_model(model)
        effort = self._wanted[EFFORT] or self._usual.get(EFFORT, "")
        if effort in self._values(EFFORT):
            await client.choose(EFFORT, effort)
        elif self._wanted[EFFORT]:
            self._wanted[EFFORT] = ""
            self._emit(Noticed(f"The effort {effort} is ignored: {self.label} does not have it."))
        # Only when ours changes, as the agent may have gone into a mode for a reason of its own.
        if (mode := self._mode()) and (mode, client.launches) != self._mode_sent:
            await client.choose(MODE, mode)
            self._mode_sent = mode, client.launches

    def entries(self) -> list[CustomCommand]:
        agent = self._profile.name
        theirs = [
            CustomCommand(
                name, fields.text(each, "description"), fields.text(each, "input", "hint")
            )
            for each in self._client.commands
            if (name := fields.text(each, "name")).split() == [name]
        ]
        ours = [CustomCommand(AGENT_MODE, f"show {agent}'s own modes, or choose one")]
        if self._profile.hook_needs_trust:
            ours.append(CustomCommand(TRUST_HOOK, f"have {agent} wait for agentrepl before a call"))
        return [*ours, *theirs]

    def is_command(self, prompt: str) -> bool:
        first = prompt.split(maxsplit=1)[0] if prompt.startswith("/") else ""
        return any(first == f"/{each.name}" for each in self.entries())

    async def load(self, *, again: bool = False) -> None:
        """Do nothing, as the agent sends its commands when it has them."""

    def watch(self, on_load: Callable[[], None]) -> None:
        self.on_load = on_load

    def warn_shadowed(self, name: str) -> None:
        """Say nothing: every agent has commands such as /model, and ours serve for them."""

    async def _choose_model(self, model: str) -> None:
        if MODEL in self._client.options:
            with suppress(RequestRefused):
                await self._client.choose(MODEL, model)
                return
        self._wanted[MODEL] = ""
        self._emit(ModelChanged(self.label, None, 0, False, ()))
        listed = ", ".join(self._values(MODEL)[:20]) or "no choice of model"
        raise ModelError(
            f"{self._profile.name} did not take the model {model}", f"It has {listed}."
        )

    def _mode(self) -> str:
        profile, is_planning = self._profile, self._policy.current.mode is Mode.PLAN
        usual = profile.asking_mode, self._usual.get(MODE, "")
        candidates = profile.plan_mode * is_planning, self._wanted[MODE], *usual
        return next((each for each in candidates if each and each in self._values(MODE)), "")

    def _values(self, category: str) -> tuple[str, ...]:
        option = self._client.options.get(category)
        return option.values if option else ()

    def _named(self, model: str) -> str:
        return f"{self._profile.name}:{model}" if model else self._profile.name
