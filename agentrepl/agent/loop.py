"""The loop: ask the model, run its calls, and go round until it has nothing more to run."""

import asyncio
from collections.abc import Awaitable, Callable

from agentrepl.agent import results
from agentrepl.agent.batch import Batch
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.requesting import Requester
from agentrepl.agent.system_prompt import SUBAGENT_NOTE
from agentrepl.calls import Result
from agentrepl.events import Level, ModelTold, Noticed, Outcome, PromptSent, ResponseFinished
from agentrepl.model.protocol import ModelError
from agentrepl.records import frozen

_MAX_IN_A_ROW = {"max_tokens": 3, "pause_turn": 10}
_GO_ON = "Your response was cut off at the output limit. Go on from where it stopped."
_RAN_OUT = "[Your last response was cut off because the context was full. Take that step again.]"


@frozen
class Ending:
    outcome: Outcome
    answer: str = ""


async def run_loop(
    conversation: Conversation, send_queued: Callable[[], Awaitable[None]]
) -> Ending:
    """Raises `ModelError`. After any other exception, calls may still be open."""
    unfinished: list[ResponseFinished] = []
    requester = Requester(conversation)
    run_subagent = _run_subagent if conversation.parent_id is None else None
    while True:
        response = await requester.next_response()
        if response.stop_reason == "tool_use" and response.calls:
            unfinished.clear()
            batch = Batch(conversation, response, run_subagent)
            await batch.run()
            if batch.ends_turn:
                return Ending(Outcome.REFUSED)
        elif response.stop_reason == "model_context_window_exceeded":
            unfinished.clear()
            conversation.finish_open_calls(results.not_asked_for(response.stop_reason))
            if not conversation.history.can_compact:
                raise ModelError("The model's context window is full", "Shorten the prompt.")
            conversation.emit(ModelTold(_RAN_OUT))
            await requester.compact()
        elif response.stop_reason in _MAX_IN_A_ROW:
            unfinished.append(response)
            _prepare_to_go_on(conversation, response, len(unfinished))
        else:
            _conclude(conversation, response)
            return Ending(Outcome.DONE, "".join(part.text for part in (*unfinished, response)))
        is_paused = response.stop_reason == "pause_turn"
        if not is_paused and not conversation.history.awaits_server_result:
            await send_queued()


def _prepare_to_go_on(conversation: Conversation, response: ResponseFinished, times: int) -> None:
    is_cut = response.stop_reason == "max_tokens"
    conversation.finish_open_calls(
        results.CUT_OFF if is_cut else results.not_asked_for(response.stop_reason)
    )
    if times > _MAX_IN_A_ROW[response.stop_reason]:
        what = "reached its output limit" if is_cut else "paused"
        raise ModelError(f"The model {what} {times} times in a row", "Ask for a smaller step.")
    if is_cut and not response.calls:
        conversation.emit(Noticed("The response reached the output limit. Asking for the rest."))
        conversation.emit(ModelTold(_GO_ON))


def _conclude(conversation: Conversation, response: ResponseFinished) -> None:
    conversation.finish_open_calls(results.not_asked_for(response.stop_reason))
    if response.stop_reason not in ("end_turn", "stop_sequence", "tool_use"):
        conversation.emit(Noticed(f"The model stopped with {response.stop_reason}.", Level.WARNING))
    elif not response.text.strip() and not response.calls:
        conversation.emit(Noticed("The model ended its turn without an answer."))


async def _run_subagent(parent: Conversation, call_id: str, prompt: str, task: str) -> Result:
    if not prompt.strip():
        return Result.failed("A subagent needs a prompt.", "empty prompt")
    child = Conversation(parent.setup, call_id, task)
    child.start(f"{parent.history.request().system}\n\n{SUBAGENT_NOTE}")
    child.emit(PromptSent(prompt))
    try:
        ending = await run_loop(child, send_queued=lambda: asyncio.sleep(0))
    except ModelError as error:
        return Result.failed(f"The subagent failed: {error}", error.cause)
    except asyncio.CancelledError:
        child.finish_open_calls(results.NOT_STARTED)
        raise
    finally:
        child.finish_open_calls(results.ABANDONED)
    return (
        results.SUBAGENT_REFUSED
        if ending.outcome is Outcome.REFUSED
        else Result.succeeded(ending.answer)
    )
