"""Implements the Python API: `run` runs a prompt with the caller's tools; `load` reads a log."""

import asyncio
import inspect
import json
import math
import os
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_type_hints

import pydantic
from attrs import evolve

from agentrepl.agent.calls.results import crashed
from agentrepl.agent.services import AgentSpec
from agentrepl.agent.session import LocalSession
from agentrepl.cli.project import check_trusted, open_project
from agentrepl.cli.script_events import CallEvent, Event, TextEvent, Translator, call_event
from agentrepl.core import events
from agentrepl.core.approval import Answer, Request
from agentrepl.core.calls import Result, Status, ToolError
from agentrepl.core.config.settings import RuleKind
from agentrepl.core.decision import Mode
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.json_data import Json
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.text import clip
from agentrepl.model.providers.registry import make_model
from agentrepl.policy.audit import AuditLog
from agentrepl.policy.permissions import Origin, Permissions, RuleEntry
from agentrepl.store.importers import reader
from agentrepl.tools.protocol import Context, ToolSpec
from agentrepl.tools.registry import BUILT_IN_TOOLS, UNATTENDED_TOOLS
from agentrepl.view.transcript import items
from agentrepl.view.transcript.items import Notice, Prompt, Row, with_nested
from agentrepl.view.transcript.transcript import Transcript

Function = Callable[..., object]

_MAX_CHARACTERS = 50_000
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)

Approve = Callable[[CallEvent, str], bool | Awaitable[bool]]

_DECLINED = "The program that runs this conversation does not allow it."


async def call_either(function: Callable[[], object]) -> object:
    """Await an `async` function, or run any other in a thread, and return its value."""
    is_async = inspect.iscoroutinefunction(function)
    value = function() if is_async else await asyncio.to_thread(function)
    return await value if inspect.isawaitable(value) else value


def spec_of(function: Function) -> ToolSpec:
    """Describe a function to the model, by its name, docstring and types.

    Raises `ValueError` for a function that cannot be described.
    """
    name = getattr(function, "__name__", "")
    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", name):
        raise ValueError(f"A tool must be a function with a name in ASCII, not {function!r}.")
    if not (description := inspect.getdoc(function)):
        raise ValueError(f"The tool {name} needs a docstring, to tell the model what it is for.")
    try:
        model = _arguments_model(name, function)
        schema = model.model_json_schema()
    except (NameError, pydantic.PydanticUserError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(f"The tool {name} needs types that JSON can carry: {cause}.") from error

    def parse(arguments: Json) -> _Invocation:
        try:
            parsed = model.model_validate(arguments)
        except pydantic.ValidationError as error:
            faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:8]]
            raise ToolError(f"Not run: {'; '.join(faults)}.", faults[0]) from error
        given = parsed.model_fields_set
        return _Invocation(
            function, {key.removeprefix("arg_"): getattr(parsed, key) for key in given}
        )

    return ToolSpec(name, description, schema, parse)


def _arguments_model(name: str, function: Function) -> type[pydantic.BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for key, parameter in inspect.signature(function).parameters.items():
        if key not in hints or parameter.kind not in _BY_NAME:
            raise ValueError(f"In the tool {name}, {key} must have a type and be passed by name.")
        default = ... if parameter.default is parameter.empty else parameter.default
        # Behind a prefix, since pydantic keeps names such as `json` and `schema` for itself.
        fields[f"arg_{key}"] = (hints[key], pydantic.Field(default, alias=key))
    return pydantic.create_model(name, __config__=pydantic.ConfigDict(extra="forbid"), **fields)


class _UnknownEffects(Effects):
    """Claims more than reading, so that the call runs alone and in its order."""

    __slots__ = ()

    @property
    def only_reads(self) -> bool:
        return False


@frozen
class _Invocation:
    _function: Function
    _arguments: Json

    def effects(self, workspace: Workspace) -> Effects:
        return _UnknownEffects()

    async def run(self, context: Context) -> Result:
        try:
            value = await call_either(partial(self._function, **self._arguments))
        except Exception as error:  # noqa: BLE001 (raising is how a function reports a failure)
            return crashed(error)
        if not isinstance(value, str):
            value = "" if value is None else json.dumps(value, ensure_ascii=False, default=str)
        return Result.succeeded(clip(value, _MAX_CHARACTERS))


def run(
    prompt: str,
    *,
    cwd: str | os.PathLike[str] = ".",
    model: str | None = None,
    system: str | None = None,
    tools: Sequence[Callable[..., object]] = (),
    mode: Literal["ask", "edits", "plan", "auto", "bypass"] = "ask",
    allow: Sequence[str] = (),
    deny: Sequence[str] = (),
    approve: Approve | None = None,
    max_turns: int | None = None,
    max_cost: float | None = None,
) -> "_RunEvents":
    """Iterate over this, with `for` or `async for`, to run the prompt. The last event is a result.

    Raises `ValueError` at once for a mistake in the arguments or in the user's settings.
    """
    _check(prompt, Path(cwd), max_turns, max_cost, allow, deny)
    own, given = _own_tools(tools), [*_entries("allow", allow), *_entries("deny", deny)]

    def make_session() -> LocalSession:
        check_trusted(model or "", project)
        spec = AgentSpec(
            model=make_model(project.configuration.settings, model),
            workspace=project.workspace,
            tools=(*UNATTENDED_TOOLS, *own),
            mode=Mode(mode),
            system=system,
            permissions=_guarding(own, project.permissions.entries(), Mode(mode)),
            audit=AuditLog(),
            meets_neighbours=True,
            reminds_of_loose_ends=project.configuration.settings.remind_loose_ends,
            hooks=project.configuration.hooks,
            variables=project.configuration.variables,
            hook_folders=project.configuration.hook_folders,
        )
        session = LocalSession(spec, _CallbackApprover(approve) if approve else None)
        session.budget.limit(max_turns, max_cost)
        session.stop_waking()  # a run is one turn
        return session

    try:
        project = open_project(folder=Path(cwd), functions=[spec.name for spec in own], given=given)
        with project.configuration.checked():
            return _RunEvents(prompt, make_session(), project.configuration.notices)
    except UsageError as error:
        raise ValueError(str(error)) from error


def _check(
    prompt: str, cwd: Path, max_turns: int | None, max_cost: float | None, *rules: Sequence[str]
) -> None:
    if not prompt.strip():
        raise ValueError("The prompt is empty.")
    if not cwd.is_dir():
        raise ValueError(f"cwd must be a folder, and {cwd} is not.")
    if any(limit is not None and not 0 < limit < math.inf for limit in (max_turns, max_cost)):
        raise ValueError("max_turns and max_cost must be above 0.")
    if any(isinstance(each, str) for each in rules):
        raise ValueError('allow and deny are lists of rules, such as ["bash(pytest *)"].')


def _own_tools(functions: Sequence[Callable[..., object]]) -> list[ToolSpec]:
    specs = [spec_of(function) for function in functions]
    names = [spec.name for spec in (*BUILT_IN_TOOLS, *specs)]
    if taken := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"There is already a tool called {taken}. Rename the function.")
    return specs


def _entries(kind: RuleKind, rules: Sequence[str]) -> list[RuleEntry]:
    return [RuleEntry(kind, rule, Origin.CONVERSATION) for rule in rules]


def _guarding(own: Sequence[ToolSpec], entries: list[RuleEntry], mode: Mode) -> Permissions:
    """Return the permissions, with a rule that makes each of the caller's functions ask.

    A function has no effects for the policy to weigh. In plan mode it is denied.
    """
    names = [spec.name for spec in own]
    if mode is Mode.PLAN:
        return Permissions([*entries, *_entries("deny", names)])
    rules = Permissions(entries).rules
    whole = [rule for rule in (*rules.allow, *rules.notify) if rule.pattern is None]
    asking = [name for name in names if not any(rule.is_for(name) for rule in whole)]
    return Permissions([*entries, *_entries("ask", asking)])


@frozen
class _CallbackApprover:
    """Adapts the caller's `approve` function to `Approver`."""

    _approve: Approve

    async def confirm(self, request: Request) -> Answer:
        call = call_event(evolve(request.call, status=Status.CONFIRMING))
        reason = request.decision.reason
        if request.sandbox_stop:
            reason = f"would run outside the sandbox, which stopped it: {request.sandbox_stop}"
        elif request.leaves_sandbox:
            reason = f"would run outside the sandbox: {reason}"
        is_allowed = await call_either(partial(self._approve, call, reason)) is True
        return Answer(True) if is_allowed else Answer(False, reason=_DECLINED)

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        return None


class _RunEvents:
    """Gives a run's events, as an `Iterable` and an `AsyncIterable`. No more is promised of it.

    Nothing happens until it is iterated, and leaving the loop stops the work.
    """

    def __init__(self, prompt: str, session: LocalSession, notices: Sequence[str]) -> None:
        self._prompt: str | None = prompt
        self._translator = Translator()
        self._told: asyncio.Queue[Event | None] = asyncio.Queue()
        for notice in notices:
            self._told.put_nowait(TextEvent("notice", notice))
        self._session = session
        session.subscribe(self._on_event)

    async def __aiter__(self) -> AsyncGenerator[Event, None]:
        prompt, self._prompt = self._prompt, None
        if prompt is None:
            raise RuntimeError("This prompt has been run. Call agentrepl.run again.")
        async with self._session:
            self._session.mentions.take_literally(prompt)  # a program's text may be anyone's
            self._session.submit(prompt)
            while (event := await self._told.get()) is not None:
                yield event
        yield self._translator.result(self._session.budget)

    def __iter__(self) -> Generator[Event, None, None]:
        if _is_in_a_loop():
            raise RuntimeError("An event loop is running here, as in a notebook. Use `async for`.")
        stream = self.__aiter__()

        async def step() -> Event | None:
            return await anext(stream, None)

        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            try:
                while (event := runner.run(step())) is not None:
                    yield event
            finally:
                runner.get_loop().run_until_complete(stream.aclose())

    def _on_event(self, event: events.Event) -> None:
        for told in self._translator.on_event(event):
            self._told.put_nowait(told)
        if isinstance(event, events.TurnEnded):
            self._told.put_nowait(None)


def _is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def load(path: str | os.PathLike[str]) -> list[TextEvent | CallEvent]:
    """Read any file that `agentrepl view` opens. Raises `ValueError` if it cannot."""
    try:
        events = reader.load(Path(path).expanduser())
    except reader.BadLog as error:
        raise ValueError(str(error)) from error
    transcript = Transcript(folds_to_line=lambda _: False)
    for event in events:
        transcript.apply(event)
    loaded: list[TextEvent | CallEvent] = []
    for item in with_nested(transcript.items):
        parent = item.parent.call.id if item.parent else None
        match item:
            case Row():
                loaded.append(call_event(item.call, parent))
            case Prompt():
                loaded.append(TextEvent("prompt", item.text, parent))
            case items.AnswerText():
                loaded.append(TextEvent("answer", item.text, parent))
            case Notice() if not isinstance(item, items.TurnSummary):
                loaded.append(TextEvent("notice", item.line, parent))
    return loaded
