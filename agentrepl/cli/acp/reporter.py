"""Turns a conversation's events into the updates that an editor shows."""

import asyncio
from collections.abc import Callable, Iterable
from pathlib import Path

from agentrepl.cli.acp.content import describe_call, text_content
from agentrepl.core import events
from agentrepl.core.blocks import CallBlock, ServerResultBlock, TextBlock, ThinkingBlock
from agentrepl.core.calls import TODO_TOOLS, Call, Status
from agentrepl.core.events import Event, Level
from agentrepl.core.json_data import Json
from agentrepl.core.text import clean
from agentrepl.view.export.markdown import escape_inline, sanitize
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.formatters.tasks import todos_of
from agentrepl.view.transcript.items import (
    AnswerText,
    Item,
    Notice,
    Prompt,
    Row,
    Thought,
    TurnSummary,
    with_nested,
)
from agentrepl.view.transcript.transcript import Transcript

_USER, _ANSWER, _THOUGHT = "user_message_chunk", "agent_message_chunk", "agent_thought_chunk"
_ITEMS_AT_ONCE = 20  # of a replay, before the other conversations have their turn


class Reporter:
    """Folds events into a transcript, and sends what each has changed.

    A subagent's calls are sent like the agent's own, and its words are not. The protocol has no
    place for a notice but the agent's message, so one between prompts waits for the next.
    """

    def __init__(self, send: Callable[[Json], None], registry: Registry) -> None:
        self.root = Path()  # the workspace
        self.registry = registry
        self.transcript = Transcript(lambda _: False)
        self._send = send
        self._calls: dict[str, Json] = {}  # what the editor has of each call that is open
        self._known: set[str] = set()  # every call that it has
        self._streamed: set[tuple[str, str]] = set()  # by the kind of update and the response
        self._last_message = ("", "")  # the same, if the last thing shown was one
        self._held: list[str] | None = []
        self._window_tokens: int | None = None

    async def restore(self, past: Iterable[Event], *, replays: bool) -> None:
        """Take in the events of earlier runs. With `replays`, send the conversation they make."""

        def fold() -> Event | None:
            last_response = None
            for event in past:
                self.transcript.apply(event)
                if type(event) is events.ResponseFinished and event.parent_id is None:
                    last_response = event
            return last_response

        last_response = await asyncio.to_thread(fold)
        if not replays:
            return
        for number, item in enumerate(with_nested(self.transcript.items), 1):
            self._replay(item)
            if number % _ITEMS_AT_ONCE == 0:
                await asyncio.sleep(0)
        if isinstance(last_response, events.ResponseFinished):
            self._report_response_usage(last_response)

    def on_event(self, event: Event) -> None:
        self.transcript.apply(event)
        match event:
            case events.TextDelta(parent_id=None):
                self._stream(_ANSWER, event.response_id, event.text)
            case events.ThinkingDelta(parent_id=None):
                self._stream(_THOUGHT, event.response_id, event.text)
            case events.CallDelta() if event.call_id not in self._known:
                self._report_calls([event.call_id])
            case events.ServerBlockArrived():
                self._report_calls(list(self._calls))
            case events.ResponseFinished():
                self._finish_response(event)
            case events.ResponseDiscarded():
                self._discard_response(event.response_id)
            case (
                events.UserRan()
                | events.CallStarted()
                | events.CallPrinted()
                | events.CallRevised()
            ):
                self._report_calls([event.call_id])
            case events.CallFinished() | events.CallAmended():
                self._report_calls([event.call_id])
            case events.FilesRestored():
                self._report_calls(event.call_ids)
            case events.TurnEnded():
                self._report_calls(list(self._calls))
            case _:
                self._report_news(event)

    def describe(self, call: Call) -> Json:
        return describe_call(call, self.registry.view(call), self.root)

    def forget_content(self, call_id: str) -> None:
        """Have a call's next update replace all that a question showed in its place."""
        if call_id in self._calls:
            self._calls[call_id] = {}
        else:
            self._report_calls([call_id])

    def send_call(self, call_id: str, fields: Json) -> None:
        kind = "tool_call_update" if call_id in self._known else "tool_call"
        if call_id not in self._known:
            self._known.add(call_id)
            self._last_message = "", ""
        self._send({"sessionUpdate": kind, "toolCallId": call_id, **fields})

    def notice(self, text: str, level: Level = Level.INFO) -> None:
        self.say(_notice(text, level))

    def say(self, markdown: str) -> None:
        """Show a paragraph that is ours, and not the model's."""
        if self._held is None:
            self._message(_ANSWER, "", markdown)
        else:
            self._held.append(markdown)

    def hold_notices(self) -> None:
        self._held = self._held or []

    def release_notices(self) -> None:
        held, self._held, self._last_message = self._held or [], None, ("", "")
        for markdown in held:
            self.say(markdown)

    def _report_news(self, event: Event) -> None:
        match event:
            case events.Noticed():
                self.say(_notice(event.text, event.level, event.detail))
            case events.RetryScheduled():
                attempt = f"attempt {event.attempt} of {event.max_attempts}"
                self.notice(f"{event.reason}: {attempt} in {event.delay_seconds:.0f} s.")
            case events.Compacted(parent_id=None):
                self.notice("The conversation was compacted into a summary.")
                self._report_usage(event.tokens_after)

    def _replay(self, item: Item) -> None:
        if isinstance(item, Row):
            self._report_calls([item.call.id])
        elif item.parent or isinstance(item, TurnSummary):
            return
        elif isinstance(item, Prompt) and not item.is_withdrawn:
            self._message(_USER, "", item.text)
        elif isinstance(item, AnswerText | Thought):
            self._message(_THOUGHT if isinstance(item, Thought) else _ANSWER, "", item.text)
        elif isinstance(item, Notice):
            self._message(_ANSWER, "", _notice(item.line, item.level))

    def _stream(self, kind: str, response_id: str, text: str) -> None:
        self._streamed.add((kind, response_id))
        self._message(kind, response_id, text)

    def _message(self, kind: str, response_id: str, text: str) -> None:
        """Send text. An editor joins chunks of one kind, so a new message gets a blank line."""
        if not text:
            return
        last_kind, last_response = self._last_message
        is_new = last_kind == kind and not (response_id and response_id == last_response)
        self._last_message = kind, response_id
        content = {"type": "text", "text": "\n\n" * is_new + clean(text)}
        self._send({"sessionUpdate": kind, "content": content})

    def _finish_response(self, event: events.ResponseFinished) -> None:
        for block in event.blocks:
            if isinstance(block, CallBlock):
                self._report_calls([block.call.id])
            elif isinstance(block, ServerResultBlock):
                self._report_calls([block.answered_id])
            elif isinstance(block, TextBlock | ThinkingBlock) and event.parent_id is None:
                kind = _ANSWER if isinstance(block, TextBlock) else _THOUGHT
                if (kind, event.response_id) not in self._streamed:
                    self._message(kind, event.response_id, block.text)
        self._report_calls(self._calls.keys() - self.transcript.rows.keys())
        if event.parent_id is None:
            self._streamed.clear()
            self._report_response_usage(event)

    def _discard_response(self, response_id: str) -> None:
        self._report_calls(list(self._calls))
        if (_ANSWER, response_id) in self._streamed:  # no update takes text back
            self.notice("The answer above broke off, and does not count.")

    def _report_calls(self, call_ids: Iterable[str]) -> None:
        for call_id in call_ids:
            before, row = self._calls.pop(call_id, {}), self.transcript.rows.get(call_id)
            if row is None:
                if call_id in self._known:
                    content = [text_content("Not run: the response broke off.")]
                    self.send_call(call_id, {"status": "failed", "content": content})
                continue
            call, fields = row.call, self.describe(row.call)
            if changed := {key: new for key, new in fields.items() if before.get(key) != new}:
                self.send_call(call_id, changed)
            if call.status.is_open:
                self._calls[call_id] = fields
            elif call.name in TODO_TOOLS and call.status is Status.SUCCEEDED and not row.parent:
                self._report_plan(call)

    def _report_plan(self, call: Call) -> None:
        entries = [
            {"content": clean(todo.text), "status": todo.status, "priority": "medium"}
            for todo in todos_of(call)
            if todo.status != "cancelled"
        ]
        self._send({"sessionUpdate": "plan", "entries": entries})

    def _report_response_usage(self, event: events.ResponseFinished) -> None:
        self._window_tokens = event.context_window or self._window_tokens
        self._report_usage(event.usage.prompt_tokens + event.usage.output_tokens)

    def _report_usage(self, tokens: int | None) -> None:
        if tokens and self._window_tokens:
            usd = self.transcript.usage.cost_usd
            cost = {} if usd is None else {"cost": {"amount": usd, "currency": "USD"}}
            sizes = {"used": tokens, "size": self._window_tokens}
            self._send({"sessionUpdate": "usage_update", **sizes, **cost})


def _notice(text: str, level: Level, detail: str = "") -> str:
    label = "agentrepl" if level is Level.INFO else level.value.capitalize()
    return f"**{label}:** {escape_inline(text)}\n\n{sanitize(detail)}".rstrip()
