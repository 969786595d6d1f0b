"""Changing the model or its effort in mid-conversation, and keeping the choice on resume."""

from agentrepl.agent.conversation import Conversation
from agentrepl.events import EffortChanged, ModelChanged, Noticed, ThinkingDropped
from agentrepl.model.catalog import ModelInfo, describe
from agentrepl.model.claude import ClaudeModel


class Switching:
    def __init__(self, conversation: Conversation, model: ClaudeModel) -> None:
        self.model = model
        self.has_switched = False
        self._conversation = conversation
        for event in conversation.setup.past.rare:
            if type(event) is EffortChanged:
                model.effort = event.effort
            elif type(event) is ModelChanged and event.model == model.name:
                limits = event.context_window, event.max_tokens, event.adaptive_thinking
                info = ModelInfo(describe(model.name).prices, *limits, event.efforts)
                model.become(model.name, info)
        conversation.setup.window.tokens = model.info.context_window

    def set_model(self, name: str, info: ModelInfo) -> None:
        """Between turns."""
        model, conversation = self.model, self._conversation
        if name != model.name and conversation.history.has_thinking:
            conversation.emit(ThinkingDropped())  # one model does not take another's
        model.become(name, info)
        self.has_switched = True
        conversation.setup.budget.model = model.name
        conversation.setup.window.tokens = model.info.context_window
        limits = model.info.context_window, info.max_tokens, info.adaptive_thinking
        conversation.emit(ModelChanged(model.name, *limits, info.efforts))
        conversation.emit(Noticed(f"The model is now {model.name}."))

    def set_effort(self, effort: str | None) -> None:
        """It holds from the next request on."""
        self.model.effort = effort
        self._conversation.emit(EffortChanged(effort))
