"""What the screen has only with an agent behind it: its commands, modes, and a log to keep."""

from prompt_toolkit.application import Application

from agentrepl.agent.loop import Agent
from agentrepl.commands.console import Console
from agentrepl.commands.registry import agent_commands
from agentrepl.events import Event, ViewChanged
from agentrepl.ui.keeper import Keeper
from agentrepl.ui.modes import Modes
from agentrepl.ui.parts import Labels, Parts


class Conversing:
    def __init__(self, agent: Agent, parts: Parts, labels: Labels, console: Console) -> None:
        self.modes = Modes(agent, parts, labels, console)
        self._keeper = Keeper(parts, agent.record)
        self._last_view: ViewChanged | None = None
        parts.commands.table += agent_commands(agent, console)

    def hear(self, event: Event) -> None:
        self.modes.hear(event)
        if isinstance(event, ViewChanged):
            self._last_view = event

    def watch(self, app: Application[int]) -> None:
        def before_frame(_: object) -> None:
            if app.render_counter == 1 and self._last_view:
                self._keeper.restore(self._last_view)
            if app.is_done:
                self._keeper.save()

        app.before_render += before_frame
        app.key_processor.after_key_press += lambda _: self._keeper.key_pressed()
