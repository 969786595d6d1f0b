"""Keeps secrets out of the copy that is made of another agent's log.

Its results are masked as those of our own calls are. Nobody here has approved those calls, and the
other model has seen what they showed, so a secret is also masked wherever it was repeated.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import attrs

from agentrepl.core.blocks import ContentBlock
from agentrepl.core.calls import Call, Result, command_of
from agentrepl.core.events import CallFinished, Event, ResponseFinished
from agentrepl.core.masking import MASK, mask
from agentrepl.policy.policy import Policy
from agentrepl.policy.secrets.guarded_files import MAX_FILE_BYTES
from agentrepl.policy.secrets.redactor import Redactor
from agentrepl.policy.secrets.registry import SecretRegistry
from agentrepl.policy.secrets.values import SecretValues
from agentrepl.policy.shell.acts import ActKind
from agentrepl.policy.shell.interpreter import analyze_command

_Part = TypeVar("_Part")

_ENVIRONMENT = Path("/proc/self/environ")
_PATH_ARGUMENTS = ("file_path", "absolute_path", "path")


def masked_events(events: Sequence[Event], policy: Policy) -> list[Event]:
    """Return a log's events with markers in place of secrets. It reads files, so it blocks."""
    calls = {c.id: c for each in events if type(each) is ResponseFinished for c in each.calls}
    registry = SecretRegistry()
    for_commands = registry.for_any_program(policy)
    opened: dict[str, list[Path]] = {}
    for event in events:
        if type(event) is CallFinished and (paths := _opened(calls[event.call_id], policy)):
            # The file may have changed since, or be on another machine.
            opened[event.call_id], shown = paths, SecretValues()
            shown.add_file(event.result.shown[:MAX_FILE_BYTES])
            for_commands.values.update(dict.fromkeys(shown.distinct, "secrets in the copied log"))
            for_commands.words.update(dict.fromkeys(shown.words, "secrets in the copied log"))
    for_the_rest = registry.known()

    def masked(event: Event) -> Event:
        if type(event) is not CallFinished:
            return with_strings(event, for_the_rest.mask_text)
        result, paths = event.result, opened.get(event.call_id, [])
        if ruled := next(filter(policy.is_ruled, paths), None):
            origin = f"the content of {policy.workspace.display(ruled)}"
            result = Result(result.status, for_commands.marker(result.text, origin))
        if paths or command_of(calls[event.call_id].arguments):
            result = _masked_result(result, for_commands, has_secrets=bool(paths))
        else:
            result = _masked_result(result, for_the_rest, has_secrets=False)
        return attrs.evolve(event, result=result)

    return list(map(masked, events))


def _masked_result(result: Result, redactor: Redactor, *, has_secrets: bool) -> Result:
    """Mask all of a result. Where it `has_secrets` it is not code, so any shape of one counts."""

    def masked(text: str) -> str:
        text = redactor.mask_text(text)
        if has_secrets and (by_shape := mask(text)) != text:
            return by_shape.replace(MASK, redactor.marker(text, "secrets in the copied log"))
        return text

    result = with_strings(result, masked)
    note = redactor.take_note()
    return attrs.evolve(result, text=f"{result.text}\n{note}") if note else result


def _opened(call: Call, policy: Policy) -> list[Path]:
    """Return what a call read that ours could not read unasked. The environment counts as one."""
    workspace, arguments = policy.workspace, call.arguments
    named = (arguments.get(name) for name in _PATH_ARGUMENTS)
    paths = [workspace.resolve(each) for each in named if isinstance(each, str)]
    acts = analyze_command(command_of(arguments), workspace, workspace.root)
    paths += (path for act in acts for path in act.reads)
    reveals = any(act.kind is ActKind.REVEALS for act in acts)
    return [*filter(policy.forbids_reading, paths), *[_ENVIRONMENT] * reveals]


def with_strings(part: _Part, change: Callable[[str], str]) -> _Part:
    """Return a copy of an event, or of a part of one, with each of its strings changed."""
    return cast("_Part", _changed(part, change))


def _changed(value: Any, change: Callable[[str], str]) -> object:
    if type(value) is str:
        return change(value)
    if isinstance(value, tuple | list):
        return type(value)(with_strings(each, change) for each in value)
    if isinstance(value, dict):
        return {key: with_strings(each, change) for key, each in value.items()}
    if isinstance(value, ContentBlock):
        return type(value)(with_strings(value.data, change))
    if attrs.has(type(value)):
        fields = (each for each in attrs.fields(type(value)) if each.init)
        changed = {each.alias: with_strings(getattr(value, each.name), change) for each in fields}
        return type(value)(**changed)
    return value
