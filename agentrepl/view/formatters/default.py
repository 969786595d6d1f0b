"""These formatters show a tool that has none of its own, and a result that has no call."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from agentrepl.core.calls import Call
from agentrepl.core.json_data import Json
from agentrepl.view.formatters import parts
from agentrepl.view.formatters.view import View
from agentrepl.view.text.blocks import Block, Code, Output, Text
from agentrepl.view.text.fragments import Fragment, Line

_SHOWN_ARGUMENTS = 3
_ARGUMENT_CHARACTERS = 60
_PREVIEW_CHARACTERS = 200
_WORD_BREAK = re.compile(r"[\s_.-]+|(?<=[a-z0-9])(?=[A-Z])")
_ACRONYMS = frozenset({"api", "html", "http", "id", "json", "mcp", "pdf", "pr", "sql", "url"})


def format_loaded_tools(call: Call) -> View:
    names = call.arguments.get("names")
    listed = [_server_and_tool(str(name))[1] for name in names] if isinstance(names, list) else []
    return View(
        parts.title("Load Tools"),
        parts.styled("", parts.clipped(", ".join(listed), _PREVIEW_CHARACTERS)),
        parts.count(call, "tool"),
        [_result_block(call)] if parts.result_text(call) else (),
    )


def format_default(call: Call) -> View:
    answer = parts.result_text(call)
    server, tool = _server_and_tool(call.name)
    arguments = _arguments_block(call.arguments)
    result = _result_block(call)
    body: list[Block] = [Text("Arguments", "class:muted"), arguments] if call.arguments else []
    if answer:
        body += [Text("Result", "class:muted"), result]
    return View(
        parts.title(_title_case(tool)),
        _arguments_line(call.arguments),
        parts.joined(server),
        body,
        preview=_preview(answer),
        details=parts.joined(call.name),
    )


def format_agent_call(call: Call) -> View:
    arguments, answer = parts.Arguments.of(call), parts.result_text(call)
    given = call.arguments.get("input")
    body = [_arguments_block(given)] if given and isinstance(given, Mapping) else []
    kind = arguments.text("kind")
    return View(
        parts.title(_title_case(parts.clipped(kind, 40) if kind not in ("", "other") else "Call")),
        parts.styled("", parts.clipped(arguments.text("title"), _PREVIEW_CHARACTERS)),
        body=[*body, _result_block(call)] if answer else body,
        preview=() if call.status.is_failure else _preview(answer),
    )


def format_orphan(call: Call) -> View:
    answer = parts.result_text(call)
    return View(
        parts.title("Orphan Result"),
        parts.styled("class:muted", call.id),
        body=[_result_block(call)] if answer else [],
        preview=_preview(answer),
    )


def _server_and_tool(name: str) -> tuple[str, str]:
    match name.split("__", 2):
        case ["mcp", server, tool] if tool:
            return server, tool
    return "", name


def _title_case(name: str) -> str:
    words = [word for word in _WORD_BREAK.split(name) if word]
    cased = (word.upper() if word in _ACRONYMS else word[0].upper() + word[1:] for word in words)
    return " ".join(cased) or name


def _arguments_line(arguments: Json) -> Line:
    line: list[Fragment] = []
    for name, value in islice(arguments.items(), _SHOWN_ARGUMENTS):
        label = parts.clipped(name, _ARGUMENT_CHARACTERS)
        shown = brief_value(value, _ARGUMENT_CHARACTERS)
        line += [("class:muted", f"{', ' if line else ''}{label}: "), ("", shown)]
    if len(arguments) > _SHOWN_ARGUMENTS:
        line.append(("class:muted", f", +{len(arguments) - _SHOWN_ARGUMENTS} more"))
    return line


def brief_value(value: Any, length: int) -> str:
    """Return the start of any JSON value, on one line of at most `length` characters."""
    if isinstance(value, str):
        return parts.clipped(value, length) or '""'
    # Unlike `dumps`, this encodes no more of a large value than is taken from it.
    pieces = json.JSONEncoder(ensure_ascii=False, default=str).iterencode(value)
    return parts.clipped("".join(islice(pieces, length * 2)), length)


def _arguments_block(arguments: Json) -> Block:
    # Indenting is done in Python, many times slower than the compact form.
    is_small = next(islice(_values(arguments), 2_000, None), None) is None
    indent = 2 if is_small else None
    return Code(json.dumps(dict(arguments), indent=indent, ensure_ascii=False, default=str), "json")


def _values(value: Any) -> Iterator[bool]:
    yield True
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _values(item)


def _result_block(call: Call) -> Block:
    text = parts.result_text(call)
    file = call.result.output_file if call.result else None
    if (
        not file
        and len(text) <= parts.MAX_PARSED_CHARACTERS
        and text.lstrip().startswith(("{", "["))
    ):
        try:
            return Code(json.dumps(json.loads(text), indent=2, ensure_ascii=False), "json")
        except (ValueError, RecursionError):
            pass
    return Output(text, file)


def _preview(answer: str) -> list[Block]:
    start = answer[:_PREVIEW_CHARACTERS].strip()
    if not start:
        return []
    return [Output(start + ("..." if len(answer) > _PREVIEW_CHARACTERS else ""))]
