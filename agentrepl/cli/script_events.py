"""This module defines what scripts are told, as JSON and in Python. Its fields are kept for ever.

These events are apart from the agent's own, so that those are free to change.
"""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any, Literal

from attrs import asdict, evolve, field

from agentrepl.agent.budget import RequestBudget
from agentrepl.core import events
from agentrepl.core.blocks import ServerResultBlock, ServerToolUseBlock, StopReason
from agentrepl.core.calls import Call, Status
from agentrepl.core.events import Outcome
from agentrepl.core.frozen import frozen
from agentrepl.core.usage import UsageTotals
from agentrepl.view.text.escapes import strip_escapes
from agentrepl.view.transcript.citations import source_list
from agentrepl.view.transcript.failures import error_of

VERSION = 1

RunStatus = Literal["done", "failed", "interrupted", "max_turns", "max_cost"]


@frozen
class TextEvent:
    type: Literal["prompt", "answer", "notice"]
    text: str
    parent: str | None = None  # the id of the call that runs this subagent


@frozen(kw_only=True)
class CallEvent:
    type: Literal["call"] = field(default="call", init=False)
    id: str
    name: str
    arguments: Mapping[str, Any]
    status: str
    output: str = ""
    error: str | None = None
    exit_code: int | None = None
    parent: str | None = None


@frozen(kw_only=True)
class ResultEvent:
    type: Literal["result"] = field(default="result", init=False)
    status: RunStatus
    text: str = ""
    error: str | None = None
    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    blocked: int = 0  # calls, those of subagents included


Event = TextEvent | CallEvent | ResultEvent


def as_json(event: Event) -> dict[str, object]:
    """Return an event's fields.

    As in an export, an item leaves out what it lacks. A result has every field.
    """
    fields = asdict(event, recurse=False)
    if isinstance(event, ResultEvent):
        return fields
    return {name: value for name, value in fields.items() if value is not None}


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
    return response.text + source_list(response.blocks)


class Translator:
    """Turns one turn's events into those for scripts. A call is told once, when it ends."""

    def __init__(self) -> None:
        self._open_calls: dict[str, Call] = {}
        self._usage = UsageTotals()
        self._answer = ""
        self._blocked = 0
        self._is_relayed = False  # from another agent, which may say nothing of its cost
        self._answer_goes_on = self._is_answer_whole = False
        self._ending = events.TurnEnded(Outcome.INTERRUPTED)

    def on_event(self, event: events.Event) -> list[Event]:
        self._usage.apply(event)
        return list(self._translate(event))

    def result(self, budget: RequestBudget) -> ResultEvent:
        usage, status = self._usage, self._status(budget)
        is_cost_whole = usage.requests_with_cost == usage.requests
        is_cost_whole &= not (self._is_relayed and usage.cost_usd is None)
        return ResultEvent(
            status=status,
            text=self._answer if status == "done" else "",
            error=None if status == "done" else self._ending.error or "Interrupted.",
            turns=budget.requests,
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.output_tokens,
            cost_usd=round(usage.cost_usd or 0.0, 9) if is_cost_whole else None,
            blocked=self._blocked,
        )

    def _status(self, budget: RequestBudget) -> RunStatus:
        if self._ending.outcome is Outcome.FAILED:
            return budget.reached.value if budget.reached else "failed"
        return "done" if self._ending.outcome is Outcome.DONE else "interrupted"

    def _translate(self, event: events.Event) -> Iterator[Event]:
        parent = event.parent_id
        match event:
            case events.PromptSent():
                yield TextEvent("prompt", event.text, parent)
            case events.ResponseFinished() if event.stop_reason != StopReason.UNUSED_SUMMARY:
                self._open_calls.update((call.id, call) for call in event.calls)
                if parent is None and event.stop_reason != StopReason.REFUSAL:
                    self._keep_answer(event)
                yield from self._server_calls(event)
                if event.text.strip():
                    yield TextEvent("answer", _with_sources(event), parent)
            case events.CallRevised() if call := self._open_calls.get(event.call_id):
                self._open_calls[call.id] = evolve(call, arguments=event.arguments)
            case events.UserRan(call_id=call_id):
                self._open_calls[call_id] = Call(call_id, "bash", {"command": event.command})
            case events.CallFinished(result=result):
                call = self._open_calls.pop(event.call_id)
                self._blocked += result.status is Status.BLOCKED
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
            if isinstance(block, ServerToolUseBlock):
                self._open_calls[block.id] = block.call
            elif isinstance(block, ServerResultBlock) and (
                call := self._open_calls.pop(block.answered_id, None)
            ):
                result = block.result
                ended = evolve(call, status=result.status, result=result)
                yield call_event(ended, response.parent_id)

    def _keep_answer(self, response: events.ResponseFinished) -> None:
        self._is_relayed = response.stop_reason == StopReason.RELAYED
        if self._is_relayed and not response.text:
            return  # a row may follow another agent's answer
        if self._is_answer_whole and not (response.calls or response.text.strip()):
            return  # the model was sent back after its answer, and has nothing to add
        self._answer = (self._answer if self._answer_goes_on else "") + _with_sources(response)
        is_unfinished = response.stop_reason in (StopReason.OUTPUT_LIMIT, StopReason.PAUSED)
        self._answer_goes_on = is_unfinished and not response.calls
        self._is_answer_whole = not (is_unfinished or response.calls)
