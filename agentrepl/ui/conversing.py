"""What the screen has only with an agent behind it: its commands, modes, and a log to keep."""

from agentrepl.agent.agent import Agent
from agentrepl.commands.console import Console
from agentrepl.commands.custom import offer_recipes
from agentrepl.commands.registry import agent_commands
from agentrepl.events import Event, ModelChanged
from agentrepl.ui.app import Interface
from agentrepl.ui.browsing.undo_keys import undo_keys
from agentrepl.ui.drafting.wiring import Drafting
from agentrepl.ui.input.focus import Scope
from agentrepl.ui.input.keys import Key, Table
from agentrepl.ui.modes import Modes
from agentrepl.ui.panes.job_watch import JobWatch
from agentrepl.ui.panes.review import Review
from agentrepl.ui.parts import Labels, Parts


class Conversing:
    def __init__(self, agent: Agent, parts: Parts, labels: Labels, console: Console) -> None:
        self._agent = agent
        self._viewport = parts.viewport
        self._modes = Modes(agent, parts, labels, console)
        self._labels = labels
        review = Review(agent, parts, console)
        self._jobs = JobWatch(agent, parts, labels)
        self._library, self._draft, self._commands = agent.library, parts.draft, parts.commands
        parts.commands.table += agent_commands(
            agent, console, watch=self._jobs.watch, review=review.open
        )
        undoing = agent.undoing
        go_on = "run a command without waiting for its snapshot"
        self.keys: Table = {
            Scope.ANYWHERE: [
                Key(
                    "go_on",
                    ("ctrl-o",),
                    go_on,
                    undoing.go_on_without,
                    when=lambda: undoing.is_saving,
                )
            ],
            Scope.PROMPT: [Key("next_mode", ("shift-tab",), "next mode", self._modes.cycle)],
            Scope.BROWSE: [
                *undo_keys(agent, parts, console),
                Key("review", ("D",), "review all that has changed", review.open),
            ],
            Scope.REVIEW: review.keys(),
        }
        self._drafting = Drafting(agent, parts)
        self.keys = self._drafting.with_keys(self.keys)

    async def send_first(self, prompt: str) -> None:
        if prompt.startswith("/"):
            await self._library.load()  # it may name a custom command
        self._agent.submit(prompt)

    def watch(self, interface: Interface) -> None:
        """Call it once every built-in command is in the table."""
        app, keeper = interface.app, interface.keeper

        def before_frame(_: object) -> None:
            if app.is_done:
                keeper.save()

        def look_for_commands(_: object) -> None:
            if self._draft.buffer.text == "/":  # so that a file that was just edited counts
                app.create_background_task(self._library.load(again=True))

        offer_recipes(self._library, self._commands, self._submit)
        interface.listeners.append(self._hear)
        keeper.record, self._draft.submit = self._agent.record, self._submit
        self._draft.buffer.on_text_changed += look_for_commands
        app.before_render += before_frame
        self._drafting.watch(app)
        app.key_processor.after_key_press += lambda _: keeper.key_pressed()

    def _submit(self, text: str) -> None:
        self._modes.settle()
        self._viewport.follow()
        self._agent.submit(text)

    def _hear(self, event: Event) -> None:
        self._modes.hear(event)
        if isinstance(event, ModelChanged):
            self._labels.model = event.model
        self._jobs.hear(event)
        self._drafting.hear(event)
