"""What the screen has only with an agent behind it: its commands, modes, and a log to keep."""

from attrs import evolve
from prompt_toolkit.application import Application

from agentrepl.agent.loop import Agent
from agentrepl.commands.console import Console
from agentrepl.commands.registry import agent_commands
from agentrepl.events import Event, ViewChanged
from agentrepl.ui.focus import Scope
from agentrepl.ui.keeper import Keeper
from agentrepl.ui.keys import Key, Table
from agentrepl.ui.modes import Modes
from agentrepl.ui.parts import Labels, Parts
from agentrepl.ui.review import Review
from agentrepl.ui.undo_keys import undo_keys


class Conversing:
    def __init__(self, agent: Agent, parts: Parts, labels: Labels, console: Console) -> None:
        self.modes = Modes(agent, parts, labels, console)
        self._keeper = Keeper(parts, agent.record)
        self._last_view: ViewChanged | None = None
        review = Review(agent, parts, console)
        parts.commands.table += [
            evolve(command, run=lambda _: review.open()) if command.name == "diff" else command
            for command in agent_commands(agent, console)
        ]
        self.keys: Table = {
            Scope.PROMPT: [Key("next_mode", ("shift-tab",), "next mode", self.modes.cycle)],
            Scope.BROWSE: [
                *undo_keys(agent, parts, console),
                Key("review", ("D",), "review all that has changed", review.open),
            ],
            Scope.REVIEW: review.keys(),
        }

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
