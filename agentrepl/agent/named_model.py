"""Runs a command's turn, or a subagent, on the model and with the effort that its file names."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from agentrepl.agent.budget import LimitReached
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.metered_model import MeteredModel
from agentrepl.core.events import Noticed, ThinkingDropped
from agentrepl.core.runtime.errors import UsageError
from agentrepl.model.protocol import ModelError

_T = TypeVar("_T")


async def run_on_wanted_model(
    conversation: Conversation,
    usual: MeteredModel,
    run: Callable[[MeteredModel], Awaitable[_T]],
    warn: Callable[[str], None],
) -> _T:
    """Run on the conversation's `wanted_model`, or on the usual one if that cannot be used."""
    name = conversation.wanted_model
    if conversation.wanted_effort:
        usual = usual.with_effort(conversation.wanted_effort)
    if name in ("", "inherit", "default"):
        return await run(usual)
    try:
        model = await usual.sibling(name)
        # Or one command would have a long conversation compacted.
        is_full = (most := model.window.compacts_at) and conversation.history.tokens >= most
        if is_full and model.name != usual.name:
            raise UsageError("the conversation is too long for it")
    except UsageError as error:
        cause = str(error)
    else:
        if model.name == usual.name:
            return await run(usual)
        _drop_thinking(conversation)
        if conversation.parent_id is None:
            conversation.emit(Noticed(f"This turn uses {model.name}."))
        try:
            return await run(model)
        except ModelError as error:
            if model.has_answered or error.max_attempts > 1 or isinstance(error, LimitReached):
                raise
            cause = error.cause
        finally:
            _drop_thinking(conversation)
    warn(f"{usual.name} answers in place of `model: {name}`: {cause.rstrip('.')}.")
    return await run(usual)


def _drop_thinking(conversation: Conversation) -> None:
    if conversation.history.has_thinking:
        conversation.emit(ThinkingDropped())  # one model does not take another's
