"""From the agent's events to those that scripts are told."""

from collections.abc import Iterator
from copy import deepcopy

from attrs import evolve

from agentrepl import events
from agentrepl.agent.budget import Budget
from agentrepl.calls import Call
from agentrepl.events import Outcome
from agentrepl.headless.vocabulary import CallEvent, Ending, Event, ResultEvent, TextEvent
from agentrepl.model.history import UNUSED_SUMMARY
from agentrepl.render.escapes import strip_escapes
from agentrepl.transcript import server_blocks
from agentrepl.transcript.causes import error_of


def call_event(call: Call, parent: str | None = None) -> CallEvent:
    return CallEvent(
        id=call.id,
        name=call.name,
        arguments=deepcopy(dict(call.arguments)),  # a caller's change must not reach the history
        status=call.status.value,
        output=strip_escapes(call.result.shown) if call.result else "",
        error=error_of(call) or None,
        exit_code=call.facts.exit_code,
        parent=parent,
    )


def _with_sources(response: events.ResponseFinished) -> str:
    return response.text + server_blocks.source_list(server_blocks.cited(response.blocks))


class Translator:
    """For one prompt's turn. A call is told once, when it has ended."""

    def __init__(self) -> None:
        self._open_calls: dict[str, Call] = {}
        self._totals = ResultEvent(status="interrupted", cost_usd=0.0)
        self._answer = ""
        self._answer_goes_on = False
        self._ending = events.TurnEnded(Outcome.INTERRUPTED)

    def hear(self, event: events.Event) -> list[Event]:
        if isinstance(event, events.ResponseFinished | events.Compacted):
            self._count(event)
        return list(self._translate(event))

    def result(self, budget: Budget) -> ResultEvent:
        totals, status = evolve(self._totals, turns=budget.requests), self._status(budget)
        if status == "done":
            return evolve(totals, status=status, text=self._answer)
        return evolve(totals, status=status, error=self._ending.error or "Interrupted.")

    def _status(self, budget: Budget) -> Ending:
        if self._ending.outcome is Outcome.FAILED:
            return budget.reached.value if budget.reached else "failed"
        return "done" if self._ending.outcome is Outcome.DONE else "interrupted"

    def _translate(self, event: events.Event) -> Iterator[Event]:
        parent = event.parent_id
        match event:
            case events.PromptSent():
                yield TextEvent("prompt", event.text, parent)
            case events.ResponseFinished() if event.stop_reason != UNUSED_SUMMARY:
                self._open_calls.update((call.id, call) for call in event.calls)
                if parent is None:
                    self._keep_answer(event)
                yield from self._server_calls(event)
                if event.text.strip():
                    yield TextEvent("answer", _with_sources(event), parent)
            case events.CallFinished(result=result):
                call = self._open_calls.pop(event.call_id)
                yield call_event(evolve(call, status=result.status, result=result), parent)
            case events.RetryScheduled():
                attempt = f"attempt {event.attempt} of {event.max_attempts}"
                text = f"{event.reason}. Retrying in {event.delay_seconds:.1f} s, {attempt}."
                yield TextEvent("notice", text, parent)
            case events.Noticed():
                yield TextEvent("notice", event.text, parent)
            case events.Compacted():
                yield TextEvent("notice", "Compacted the conversation into a summary.", parent)
            case events.TurnEnded():
                self._ending = event

    def _server_calls(self, response: events.ResponseFinished) -> Iterator[CallEvent]:
        for block in response.blocks:
            if block["type"] == "server_tool_use":
                self._open_calls[block["id"]] = Call(block["id"], block["name"], block["input"])
            elif call := self._open_calls.pop(server_blocks.answered_id(block), None):
                result = server_blocks.result_of(block)
                ended = evolve(call, status=result.status, result=result)
                yield call_event(ended, response.parent_id)

    def _keep_answer(self, response: events.ResponseFinished) -> None:
        self._answer = (self._answer if self._answer_goes_on else "") + _with_sources(response)
        is_unfinished = response.stop_reason in ("max_tokens", "pause_turn")
        self._answer_goes_on = is_unfinished and not response.calls

    def _count(self, event: events.ResponseFinished | events.Compacted) -> None:
        totals, before, cost = self._totals, self._totals.cost_usd, event.cost_usd
        self._totals = evolve(
            totals,
            input_tokens=totals.input_tokens + event.usage.prompt_tokens,
            output_tokens=totals.output_tokens + event.usage.output_tokens,
            cost_usd=None if before is None or cost is None else round(before + cost, 9),
        )
