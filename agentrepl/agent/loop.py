"""Asks the model, runs its calls, and goes round until it has nothing more to run."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable

from agentrepl.agent.calls import results
from agentrepl.agent.calls.runner import CallRunner
from agentrepl.agent.context.compaction import compact
from agentrepl.agent.context.loose_ends import LooseEnds
from agentrepl.agent.context.system_prompt import SUBAGENT_NOTE
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks.lifecycle import around_compaction
from agentrepl.agent.hooks.runner import HookRunner
from agentrepl.agent.instructions.library import InstructionLibrary
from agentrepl.agent.instructions.subagents import choose_subagent
from agentrepl.agent.metered_model import MeteredModel
from agentrepl.agent.named_model import run_on_wanted_model
from agentrepl.agent.output_schema import MAX_ATTEMPTS, OutputSchema
from agentrepl.agent.requester import Requester
from agentrepl.core.blocks import StopReason
from agentrepl.core.calls import Result
from agentrepl.core.events import Level, ModelTold, Noticed, Outcome, PromptSent, ResponseFinished
from agentrepl.core.frozen import frozen
from agentrepl.model.protocol import ModelError

_RUNS_CALLS = StopReason.TOOL_USE, StopReason.END_TURN  # some servers never say the first
_MAX_IN_A_ROW: dict[str, int] = {StopReason.OUTPUT_LIMIT: 3, StopReason.PAUSED: 10}
_GO_ON = "Your response was cut off at the output limit. Go on from where it stopped."
_LAST_RESPONSE = "[This is your last response. Make no more calls, and give your report.]"
_RAN_OUT = "[Your last response was cut off because the context was full. Take that step again.]"


@frozen
class LoopResult:
    outcome: Outcome
    answer: str = ""


class AgentLoop:
    """Alternates requests and calls, for the main conversation or for a subagent's."""

    def __init__(
        self,
        model: MeteredModel,
        calls: CallRunner,
        hooks: HookRunner,
        library: InstructionLibrary,
        loose_ends: LooseEnds,
        output_schema: OutputSchema | None,
    ) -> None:
        self._model = model
        self._calls = calls
        self._hooks = hooks
        self._library = library
        self._loose_ends = loose_ends
        self._output_schema = output_schema

    async def run(
        self, conversation: Conversation, send_queued: Callable[[], Awaitable[None]]
    ) -> Outcome:
        """Run until the model is done and no stop hook objects, or until the user refuses a call.

        `send_queued` is awaited between steps. Raises `ModelError`. After any other exception,
        calls may still be open.
        """
        if (schema := self._output_schema) is None:
            return (await self._run_to_end(conversation, send_queued)).outcome
        problem = ""
        for _ in range(MAX_ATTEMPTS):
            objection = f"[That answer cannot be used: {problem}]\n" * bool(problem)
            conversation.emit(ModelTold(objection + schema.demand))
            ending = await self._run_to_end(conversation, send_queued)
            is_done = ending.outcome is Outcome.DONE
            if not (is_done and (problem := await asyncio.to_thread(schema.check, ending.answer))):
                return ending.outcome
        cause = f"The answer did not fit the schema in {MAX_ATTEMPTS} attempts: {problem}"
        raise ModelError(cause, "Loosen the schema, or say more in the prompt.")

    async def _run_to_end(
        self, conversation: Conversation, send_queued: Callable[[], Awaitable[None]]
    ) -> LoopResult:
        async def run(model: MeteredModel) -> LoopResult:
            for times in itertools.count():
                ending = await self._run_steps(conversation, model, send_queued)
                if ending.outcome is not Outcome.DONE:
                    break
                if not await self._hooks.run_stop_hooks(conversation, ending.answer, times):
                    break
            return ending

        return await run_on_wanted_model(conversation, self._model, run, self._library.warn)

    async def compact(self, conversation: Conversation, focus: str) -> Outcome:
        """Run a turn that only compacts. Raises `ModelError`."""
        async with around_compaction(self._hooks, conversation, "manual", focus):
            await compact(conversation, self._model, focus)
        return Outcome.DONE

    async def _run_steps(
        self,
        conversation: Conversation,
        model: MeteredModel,
        send_queued: Callable[[], Awaitable[None]],
    ) -> LoopResult:
        """Run until the model is done or the user refuses a call. Raises `ModelError`."""
        unfinished: list[ResponseFinished] = []
        requester = Requester(conversation, model, self._library, self._hooks, self._calls.sandbox)
        run_subagent = self._run_subagent if conversation.parent_id is None else None
        while True:
            response = await requester.next_response()
            if response.stop_reason in _RUNS_CALLS and response.calls:
                unfinished.clear()
                if await self._calls.run_batch(conversation, response, run_subagent):
                    return LoopResult(Outcome.REFUSED)
            elif response.stop_reason == StopReason.WINDOW_FULL:
                unfinished.clear()
                conversation.finish_open_calls(results.wrong_stop_reason(response.stop_reason))
                if not conversation.history.can_compact:
                    raise ModelError("The model's context window is full", "Shorten the prompt.")
                conversation.emit(ModelTold(_RAN_OUT))
                await requester.compact()
            elif response.stop_reason in _MAX_IN_A_ROW:
                unfinished.append(response)
                _prepare_to_go_on(conversation, response, len(unfinished))
            elif self._reminds(conversation, response):
                unfinished.clear()
            else:
                _conclude(conversation, response)
                answer = "".join(part.text for part in (*unfinished, response))
                return LoopResult(Outcome.DONE, answer)
            is_paused = response.stop_reason == StopReason.PAUSED
            if not is_paused and not conversation.history.awaits_server_result:
                await send_queued()

    def _reminds(self, conversation: Conversation, response: ResponseFinished) -> bool:
        """Tell the main model of loose ends as it ends its turn, and say whether there were any."""
        is_end = conversation.parent_id is None and response.stop_reason == StopReason.END_TURN
        return is_end and self._loose_ends.remind(conversation.emit, response.text)

    async def _run_subagent(
        self, parent: Conversation, call_id: str, prompt: str, task: str, name: str
    ) -> Result:
        """Run the loop in a conversation of its own, and return its answer as the call's result."""
        if not prompt.strip():
            return Result.failed("A subagent needs a prompt.", "empty prompt")
        subagent = choose_subagent(self._library.offered_subagents(), name)
        child, role = parent.for_subagent(call_id, task, subagent), self._library.role_of(subagent)
        system = f"{parent.history.request().system}\n\n{SUBAGENT_NOTE}\n\n{role}".rstrip()
        child.start(system, parent.history.system_instructions)
        child.emit(PromptSent(prompt))
        try:
            ending = await self._run_to_end(child, _step_counter(child))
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


def _step_counter(child: Conversation) -> Callable[[], Awaitable[None]]:
    """Return what runs between a subagent's steps, which holds it to its limit on responses."""
    most, responses = child.subagent.max_responses, itertools.count(1)

    async def count() -> None:
        await asyncio.sleep(0)
        so_far = next(responses)
        if most and so_far >= most:
            raise ModelError(f"It reached its `maxTurns` of {most}", "Give it a smaller task.")
        if most and so_far == most - 1:
            child.emit(ModelTold(_LAST_RESPONSE))

    return count


def _prepare_to_go_on(conversation: Conversation, response: ResponseFinished, times: int) -> None:
    """Prepare to ask for the rest of a cut or paused response, or raise after too many `times`."""
    is_cut = response.stop_reason == StopReason.OUTPUT_LIMIT
    conversation.finish_open_calls(
        results.CUT_OFF if is_cut else results.wrong_stop_reason(response.stop_reason)
    )
    if times > _MAX_IN_A_ROW[response.stop_reason]:
        what = "reached its output limit" if is_cut else "paused"
        raise ModelError(f"The model {what} {times} times in a row", "Ask for a smaller step.")
    if is_cut and not response.calls:
        conversation.emit(Noticed("The response reached the output limit. Asking for the rest."))
        conversation.emit(ModelTold(_GO_ON))


def _conclude(conversation: Conversation, response: ResponseFinished) -> None:
    """Close any calls of a last response, and tell the user if it ended oddly."""
    conversation.finish_open_calls(results.wrong_stop_reason(response.stop_reason))
    if response.stop_reason not in (
        StopReason.END_TURN,
        StopReason.STOP_SEQUENCE,
        StopReason.TOOL_USE,
    ):
        conversation.emit(Noticed(f"The model stopped with {response.stop_reason}.", Level.WARNING))
    elif not response.text.strip() and not response.calls:
        conversation.emit(Noticed("The model ended its turn without an answer."))
