"""Shift-Tab, and the offer to carry out a plan."""

import asyncio

from prompt_toolkit.application import get_app

from agentrepl import events
from agentrepl.agent.agent import Agent
from agentrepl.commands.console import Console
from agentrepl.commands.permissions import MODES, accept_plan, switch_mode
from agentrepl.policy.decision import Mode
from agentrepl.questions.question import ALLOW, REFUSE, Interview, Question
from agentrepl.render.blocks import Text
from agentrepl.ui.parts import Labels, Parts

_SETTLE_SECONDS = 0.6
_AFTER_A_PLAN = {ALLOW: Mode.ASK, "e": Mode.EDITS, "a": Mode.AUTO}


class Modes:
    """A mode takes effect once the user stops on it, so passing through one lets nothing run."""

    def __init__(self, agent: Agent, parts: Parts, labels: Labels, console: Console) -> None:
        self._agent = agent
        self._parts = parts
        self._labels = labels
        self._console = console
        self._settling: asyncio.Handle | None = None
        self._offer: asyncio.Task[None] | None = None

    def cycle(self) -> None:
        modes = list(Mode)
        mode = modes[(modes.index(Mode(self._labels.mode)) + 1) % len(modes)]
        self._labels.mode = mode
        self._console.say(f"{mode}: {MODES[mode]}")
        if self._settling:
            self._settling.cancel()
        self._settling = self._parts.dialog.clock.call_later(_SETTLE_SECONDS, self.settle)

    def settle(self) -> None:
        if self._settling is None:
            return
        self._settling.cancel()
        self._settling = None
        mode = Mode(self._labels.mode)
        if mode is Mode.BYPASS:
            self._labels.mode = self._agent.mode
            self._console.start(switch_mode(self._agent, self._console, mode))
        else:
            self._agent.set_mode(mode)

    def hear(self, event: events.Event) -> None:
        if event.parent_id is not None:
            return
        if isinstance(event, events.ModeChanged) and self._settling is None:
            self._labels.mode = event.mode
        if self._offer and isinstance(event, events.PromptSent | events.ModeChanged):
            self._offer.cancel()
        is_done = isinstance(event, events.TurnEnded) and event.outcome is events.Outcome.DONE
        has_plan = is_done and self._agent.prompts.were_sent and self._agent.mode is Mode.PLAN
        if has_plan and get_app().is_running:
            self._offer = get_app().create_background_task(self._offer_to_go_on())

    async def _offer_to_go_on(self) -> None:
        # Parked, because the plan has to be read first, and the answer may be no plan at all.
        mode = await self._parts.dialog.ask(_plan_question(), parked=True)
        self._offer = None
        if mode:
            self._parts.viewport.follow()
            accept_plan(self._agent, mode)


def _plan_question() -> Interview[Mode | None]:
    choices = {ALLOW: "ask mode", "e": "edits mode", "a": "auto mode", REFUSE: "keep planning"}
    text = "\n".join(f"{mode}: {MODES[mode]}" for mode in _AFTER_A_PLAN.values())
    blocks = [Text("Accept it, and carry on in which mode?"), Text(text, "class:muted")]
    return _AFTER_A_PLAN.get((yield Question("Plan", "accept it?", blocks, choices)) or "")
