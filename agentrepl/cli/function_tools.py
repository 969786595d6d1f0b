"""This module turns a plain typed function, given to `agentrepl.run`, into a tool."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any, get_type_hints

import pydantic

from agentrepl.agent.results import crashed
from agentrepl.core.calls import Result, ToolError
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.json_data import Json
from agentrepl.core.text import clip
from agentrepl.tools.protocol import Context, ToolSpec

Function = Callable[..., object]

_MAX_CHARACTERS = 50_000
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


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
