"""A real agent with its events recorded, a user who answers on cue, and a tool to order."""

import asyncio

from attrs import frozen

from agentrepl.agent.services import AgentSpec
from agentrepl.agent.session import LocalSession
from agentrepl.core.approval import Answer
from agentrepl.core.blocks import ServerToolUseBlock
from agentrepl.core.calls import Result
from agentrepl.core.decision import Mode
from agentrepl.core.effects import Effects
from agentrepl.core.events import (
    CallDelta,
    CallFinished,
    CompactionStarted,
    ModelWoken,
    PromptSent,
    ResponseDiscarded,
    ResponseFinished,
    TurnEnded,
    UserRan,
)
from agentrepl.core.fs.workspace import Workspace
from agentrepl.model.history import History
from agentrepl.model.providers.claude.messages_api import message_json
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.registry import BUILT_IN_TOOLS


class User:
    """Gives the answers in order, and after them never answers. One may be a function."""

    def __init__(self, *answers):
        self.requests = []
        self._answers = list(answers)

    async def confirm(self, request):
        self.requests.append(request)
        answer = await self._next()
        answer = answer(request) if callable(answer) else answer
        return answer if isinstance(answer, Answer) else Answer(answer)

    async def choose(self, question, choices):
        self.requests.append((question, tuple(choices)))
        return await self._next()

    async def _next(self):
        return self._answers.pop(0) if self._answers else await asyncio.Future()


def tool(name, run=None, **effects):
    """`run` takes the context and the arguments, and returns a result or its text."""

    @frozen
    class Made:
        arguments: dict

        def effects(self, workspace):
            paths = {
                kind: tuple(workspace.resolve(path) for path in effects[kind])
                for kind in ("reads", "writes")
                if kind in effects
            }
            return Effects(**{**effects, **paths})

        async def run(self, context):
            result = await run(context, **self.arguments) if run else "ok"
            return result if isinstance(result, Result) else Result.succeeded(str(result))

    return ToolSpec(name, "For a test.", {"type": "object"}, Made)


class Rig:
    """On leaving, it checks what must hold after any conversation."""

    def __init__(
        self,
        model,
        root,
        *,
        tools=BUILT_IN_TOOLS,
        mode=Mode.ASK,
        user=None,
        system="Be brief.",
        added=(),
        **more,
    ):
        self.events = []
        self.on_event = None
        self._rules = model.history_rules
        self._changed = asyncio.Event()
        spec = AgentSpec(
            model=model,
            workspace=Workspace(root).adding(added),
            tools=tools,
            mode=mode,
            system=system,
            **more,
        )
        self._last_stored_seq = spec.log.past.last_seq if spec.log else 0
        self.agent = LocalSession(spec, user, self._on_event)

    def _on_event(self, event):
        self.events.append(event)
        self._changed.set()
        if self.on_event:
            self.on_event(event)

    async def __aenter__(self):
        await self.agent.__aenter__()
        return self

    async def __aexit__(self, kind, *details):
        await self.agent.__aexit__(kind, *details)
        if kind is None:
            self._check()

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def results(self):
        """In the order of the calls."""
        finished = {event.call_id: event.result for event in self.of(CallFinished)}
        return [finished[call.id] for event in self.of(ResponseFinished) for call in event.calls]

    def replay(self, parent_id=None):
        history = History(self._rules, parent_id)
        for event in self.events:
            if event.is_durable:
                history.apply(event)
        return [message_json(message) for message in history.request().messages]

    async def see(self, kind, count=1):
        async with asyncio.timeout(30):
            while len(self.of(kind)) < count:
                self._changed.clear()
                await self._changed.wait()
        return self.of(kind)[count - 1]

    async def idle(self):
        async with asyncio.timeout(30):
            await self.agent.wait()
        return self.of(TurnEnded)[-1]

    async def ask(self, text="go"):
        self.agent.submit(text)
        return await self.idle()

    async def interrupt(self):
        self.agent.interrupt()
        return await self.idle()

    def _check(self):
        seqs = [event.seq - self._last_stored_seq for event in self.events]
        assert seqs == list(range(1, len(self.events) + 1))
        streaming, open_calls, is_in_turn = set(), set(), False
        for event in self.events:
            if isinstance(event, ResponseFinished | ResponseDiscarded):
                streaming.discard(event.response_id)
            elif hasattr(event, "response_id"):
                streaming.add(event.response_id)
            match event:
                case PromptSent() | CompactionStarted() | ModelWoken():
                    is_in_turn = True
                case UserRan():
                    is_in_turn = True
                    open_calls.add(event.call_id)
                case ResponseFinished():
                    open_calls |= {call.id for call in event.calls}
                    shown = [d for d in self.of(CallDelta) if d.response_id == event.response_id]
                    remote = {b.id for b in event.blocks if isinstance(b, ServerToolUseBlock)}
                    assert {delta.call_id for delta in shown} <= open_calls | remote
                case CallFinished():
                    assert not event.result.status.is_open
                    open_calls.remove(event.call_id)
                case TurnEnded():
                    assert (is_in_turn, streaming, open_calls) == (True, set(), set())
                    is_in_turn = False
        assert not is_in_turn
