"""What has happened outside the conversation, and the model must hear with its next request."""

from agentrepl.agent import resuming
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.system_prompt import PLAN_BEGINS, PLAN_ENDS
from agentrepl.agent.undoing import Undoing
from agentrepl.events import ModelTold
from agentrepl.policy.decision import Mode


class News:
    def __init__(self, conversation: Conversation, undoing: Undoing) -> None:
        self.notes: list[str] = []
        self._conversation = conversation
        self._setup = conversation.setup
        self._undoing = undoing
        self._model_is_planning = resuming.was_planning(self._setup.past.rare)
        self._is_just_resumed = bool(self._setup.past.events)

    def catch_up(self) -> None:
        """As a turn starts, and no sooner, so that looking at a conversation leaves it as it is."""
        setup, log = self._setup, self._setup.spec.log
        if log is None:
            return
        if self._is_just_resumed:
            self._is_just_resumed = False
            for event in resuming.news(self._conversation, log):
                self._conversation.emit(event)
        log.describe(setup.workspace.root, setup.model.name, setup.policy.mode.value)

    def tell(self) -> None:
        is_planning = self._setup.policy.mode is Mode.PLAN
        if self._model_is_planning != is_planning:
            self._model_is_planning = is_planning
            self._conversation.emit(ModelTold(PLAN_BEGINS if is_planning else PLAN_ENDS))
        self._undoing.tell_model()
        while self.notes:
            self._conversation.emit(ModelTold(self.notes.pop(0)))
