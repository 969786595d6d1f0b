"""The one way from a conversation to the model: within the budget, and noting the window."""

from attrs import evolve

from agentrepl.agent.conversation import Setup
from agentrepl.events import Emit, Event, ResponseFinished
from agentrepl.model.protocol import ModelRequest, TooLong
from agentrepl.model.respond import respond


async def send(setup: Setup, request: ModelRequest, emit: Emit) -> ResponseFinished:
    def hear(event: Event) -> None:
        if isinstance(event, ResponseFinished):
            setup.budget.charge(event)
            event = evolve(event, context_window=setup.window.tokens or event.context_window)
        emit(event)

    setup.budget.admit()
    try:
        return await respond(setup.model, request, setup.ids, hear)
    except TooLong as error:
        setup.window.tokens = error.window or setup.window.tokens
        raise
