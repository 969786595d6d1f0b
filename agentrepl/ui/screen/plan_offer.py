"""`PlanOffer` asks whether to carry out the plan that the model answered with in plan mode."""

import asyncio
from itertools import takewhile

from agentrepl.core import events
from agentrepl.core.capabilities import ModeCapability
from agentrepl.core.decision import Mode
from agentrepl.core.session import Session
from agentrepl.ui.commands.permissions import accept_plan, describe_mode
from agentrepl.ui.questions.question import ALLOW, REFUSE, Interview, Question
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key
from agentrepl.ui.screen.tab import Tab
from agentrepl.view.text.blocks import Text
from agentrepl.view.transcript.items import AnswerText

_AFTER_A_PLAN = {ALLOW: Mode.ASK, "e": Mode.EDITS, "a": Mode.AUTO}
_TITLE = "Plan"


class PlanOffer:
    """Offers a way out of plan mode after each answer, and lets the user edit the plan first.

    An edit goes into the history at once, so it holds however the user then goes on.
    """

    def __init__(self, session: Session, modes: ModeCapability, tab: Tab) -> None:
        self._session = session
        self._modes = modes
        self._tab = tab
        self._offer: asyncio.Task[None] | None = None
        self._plan = ""  # as the user last edited it
        self._is_edited = False
        self._is_review = False  # the last prompt asked for findings, which are no plan

    def keys(self) -> dict[Scope, Key]:
        def edit(does: str, *, needs_empty_draft: bool) -> Key:
            def applies() -> bool:
                return self._can_edit() and (self._tab.draft.is_empty or not needs_empty_draft)

            return Key("edit_plan", ("ctrl-g",), does, self._edit, when=applies)

        does = "edit the plan in $EDITOR"
        return {
            Scope.PROMPT: edit(f"on an empty draft, after a plan: {does}", needs_empty_draft=True),
            Scope.DIALOG: edit(does, needs_empty_draft=False),
        }

    def on_event(self, event: events.Event) -> None:
        if event.parent_id is not None:
            return
        if isinstance(event, events.PromptSent | events.ModeChanged):
            self._withdraw()
        if isinstance(event, events.PromptSent):
            self._is_review = event.text.split(maxsplit=1)[:1] == ["/review"]
        is_done = isinstance(event, events.TurnEnded) and event.outcome is events.Outcome.DONE
        queue = self._session.queue
        may_be_plan = (queue is None or queue.has_sent_prompt) and not self._is_review
        if is_done and may_be_plan and self._is_planning():
            self._plan, self._is_edited = self._last_answer(), False
            # Parked, because the plan has to be read first, and the answer may be no plan at all.
            self._ask(parked=True)

    def _is_planning(self) -> bool:
        return self._session.info.mode is Mode.PLAN

    def _last_answer(self) -> str:
        """Return the last run of answers, which is more than one if the output limit cut it."""
        texts: list[str] = []
        items = reversed(self._tab.transcript.items)
        prompts = self._tab.transcript.prompts[-1:]
        for item in takewhile(lambda each: each not in prompts, items):
            if isinstance(item, AnswerText):
                texts.insert(0, item.text.strip())
            elif texts:
                break
        return "\n\n".join(texts)

    def _can_edit(self) -> bool:
        box = self._tab.dialog.box
        is_offered = self._offer is not None and box is not None and box.question.title == _TITLE
        return is_offered and self._session.context is not None and not self._session.info.busy

    def _withdraw(self) -> None:
        if self._offer:
            self._offer.cancel()
            self._offer = None

    def _ask(self, *, parked: bool) -> None:
        async def offer() -> None:
            question = _question(
                self._session.info.agent,
                is_edited=self._is_edited,
                may_edit=bool(self._session.context),
            )
            mode = await self._tab.dialog.ask(question, parked=parked, at_once=not parked)
            self._offer = None
            if mode:
                self._tab.viewport.follow()
                accept_plan(self._session, self._modes, mode)

        self._withdraw()
        self._offer = self._tab.start(offer())

    def _edit(self) -> None:
        self._withdraw()
        self._tab.editor.edit_text(f"{self._plan}\n", "plan.md", self._take_edit)

    def _take_edit(self, text: str | None) -> None:
        plan, context = (text or "").strip(), self._session.context
        if plan and plan != self._plan and context:
            self._plan, self._is_edited = plan, True
            self._tab.viewport.follow()
            context.replace_plan(plan)
        elif text is not None:
            self._tab.flash.say("The plan is as it was.")
        if self._is_planning() and not self._session.info.busy:
            self._ask(parked=False)
        self._tab.scheduler.now()


def _question(agent: str, *, is_edited: bool, may_edit: bool) -> Interview[Mode | None]:
    choices = {ALLOW: "ask mode", "e": "edits mode", "a": "auto mode", REFUSE: "keep planning"}
    asked = f"Accept it{' as you edited it' * is_edited}, and carry on in which mode?"
    modes = "\n".join(f"{mode}: {describe_mode(mode, agent)}" for mode in _AFTER_A_PLAN.values())
    blocks = [Text(asked + " Ctrl-G edits it." * may_edit), Text(modes, "class:muted")]
    return _AFTER_A_PLAN.get((yield Question(_TITLE, "accept it?", blocks, choices)) or "")
