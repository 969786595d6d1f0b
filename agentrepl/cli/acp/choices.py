"""Offers the mode, the model and the effort as an editor's menus, its "config options"."""

import asyncio
from collections.abc import Callable, Mapping

from agentrepl.core.decision import Mode
from agentrepl.core.json_data import Json
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.session import Session
from agentrepl.ui.commands.models import DEFAULT_EFFORT, about_model
from agentrepl.ui.commands.permissions import MODES

_CATEGORIES = {"mode": "mode", "model": "model", "effort": "thought_level"}

_Menu = tuple[str, Mapping[str, str]]  # the current value, and what each value means


class Choices:
    """Keeps the editor's menus in step with a session."""

    def __init__(self, session: Session, send: Callable[[Json], None]) -> None:
        self._session = session
        self._send = send
        self._models: dict[str, str] = {}
        self._are_models_listed = asyncio.Event()
        self._told: dict[str, _Menu] = {}  # empty until the editor has been given the menus

    async def load_models(self) -> None:
        try:
            if self._session.models:
                listed, _ = await self._session.models.list_models()
                self._models = {each.name: about_model(each) for each in listed}
        finally:
            self._are_models_listed.set()
        self.send_changes()

    def describe(self) -> Json:
        """Return the menus for the reply that opens a conversation. Older editors read `modes`."""
        self._told = self._menus()
        mode, modes = self._told["mode"]
        listed = [{"id": name, "name": name, "description": does} for name, does in modes.items()]
        return {
            "configOptions": self.options(),
            "modes": {"currentModeId": mode, "availableModes": listed},
        }

    def options(self) -> list[Json]:
        return [
            {
                "id": name,
                "name": name.capitalize(),
                "category": _CATEGORIES[name],
                "type": "select",
                "currentValue": current,
                "options": [{"value": v, "name": v, "description": d} for v, d in values.items()],
            }
            for name, (current, values) in self._menus().items()
        ]

    def send_changes(self) -> None:
        before, now = self._told, self._menus()
        if not before or before == now:
            return
        self._told = now
        if before["mode"][0] != now["mode"][0]:
            self._send({"sessionUpdate": "current_mode_update", "currentModeId": now["mode"][0]})
        self._send({"sessionUpdate": "config_option_update", "configOptions": self.options()})

    async def choose(self, name: str, value: str) -> None:
        """Set one option to a value that its menu has. Raises `UsageError`."""
        if name == "model":
            await self._are_models_listed.wait()
        session, menus = self._session, self._menus()
        if name not in menus:
            raise UsageError(f"There is no option {name}. There are: {', '.join(menus)}.")
        current, values = menus[name]
        if value not in values:
            raise UsageError(f"The {name} menu has no {value}. Try: /{name} {value}")
        if value == current:
            return
        if name == "mode" and session.modes:
            session.modes.set_mode(Mode(value))
        elif name == "effort" and session.models:
            session.models.set_effort(None if value == DEFAULT_EFFORT else value)
        elif session.info.busy:
            raise UsageError("Wait for the turn to end, or stop it, to change the model.")
        elif session.models:
            session.models.set_model(value)

    def _menus(self) -> dict[str, _Menu]:
        info, models = self._session.info, self._session.models
        # An editor's key for the next mode would pass through bypass, and so allow a waiting call.
        modes = {
            str(m): does for m, does in MODES.items() if m is not Mode.BYPASS or m is info.mode
        }
        menus: dict[str, _Menu] = {"mode": (str(info.mode), modes)}
        if models:
            menus["model"] = (
                info.model,
                self._models | {info.model: self._models.get(info.model, "")},
            )
        if models and models.efforts:
            effort = models.effort if models.effort in models.efforts else None
            levels = dict.fromkeys((DEFAULT_EFFORT, *models.efforts), "")
            menus["effort"] = effort or DEFAULT_EFFORT, levels
        return menus
