"""This module folds events into what the agent is doing and what it has cost."""

from attrs import Factory, define

from agentrepl.core import events
from agentrepl.core.events import Event
from agentrepl.core.usage import UsageTotals

_OF_A_CALL = events.CallStarted, events.CallFinished  # most of a log, and nothing to this fold


@define
class Activity:
    started_at: float | None = None  # of the turn; None while idle
    doing: str = ""
    outcome: events.Outcome | None = None  # of the last turn
    retry: events.RetryScheduled | None = None
    queued: tuple[str, ...] = ()
    context_tokens: int = 0
    context_window: int | None = None
    usage: UsageTotals = Factory(UsageTotals)

    @property
    def is_busy(self) -> bool:
        return self.started_at is not None

    def apply(self, event: Event) -> None:
        if type(event) in _OF_A_CALL:
            return
        self.usage.apply(event)
        if event.parent_id is None:
            self._measure(event)
            self._follow(event)

    def _measure(self, event: Event) -> None:
        if isinstance(event, events.Compacted):
            self.context_tokens = event.tokens_after or 0
        elif isinstance(event, events.ContextResized):
            self.context_tokens = event.tokens
        elif isinstance(event, events.ModelChanged):
            self.context_window = event.context_window
        elif isinstance(event, events.ResponseFinished) and (tokens := event.usage.prompt_tokens):
            if not event.usage.web_searches:  # a search's usage sums several requests
                self.context_tokens = tokens + event.usage.output_tokens
            self.context_window = event.context_window

    def _follow(self, event: Event) -> None:
        match event:
            case events.PromptSent() | events.ModelWoken():
                if self.started_at is None:
                    self.started_at = event.time
                self.doing = "Working"
            case events.UserRan():
                self.started_at, self.doing = self.started_at or event.time, "Running your command"
            case events.ThinkingDelta():
                self.doing, self.retry = "Thinking", None
            case events.TextDelta() | events.CallDelta():
                self.doing, self.retry = "Writing", None
            case events.ResponseFinished() | events.Compacted():
                self.doing, self.retry = "Working", None
            case events.CompactionStarted():
                self.started_at, self.doing = self.started_at or event.time, "Compacting"
            case events.RetryScheduled():
                self.retry = event
            case events.QueueChanged():
                self.queued = event.prompts
            case events.TurnEnded():
                self.started_at = self.retry = None
                self.outcome = event.outcome
                if event.unsent:
                    self.queued = ()
