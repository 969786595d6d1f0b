"""Answers a server's request for input by asking the user, one field at a time."""

import json
import math
from typing import Any
from urllib.parse import urlsplit

from jsonschema import Draft202012Validator  # type: ignore[import-untyped]
from mcp import types

from agentrepl.core.calls import Result
from agentrepl.core.json_data import Json
from agentrepl.core.text import clip
from agentrepl.tools.mcp.call_questions import Ask
from agentrepl.tools.mcp.oauth import open_browser

_MAX_FIELDS = 30
_MAX_PAGES = 5
_MAX_CHARS = 2000
_MAX_NUMBERED = 9  # the dialog has keys for no more
_CHECKED = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
_SKIP, _SEND, _OPEN, _DECLINE = "leave it out", "send", "open it in my browser", "decline"


class _Declined(Exception):
    """The user gave no answer."""


async def elicit(
    server: str, asked: types.ElicitRequestParams, ask: Ask | None
) -> types.ElicitResult:
    """Put a server's request to the user. With nobody to `ask`, it is declined."""
    opening = f"The MCP server {server} asks: {clip(asked.message, _MAX_CHARS)}"
    try:
        if ask is None:
            raise _Declined
        if isinstance(asked, types.ElicitRequestURLParams):
            await _open_page(opening, asked.url, ask)
            return types.ElicitResult(action="accept")
        content = await _fill_in(opening, asked.requested_schema, ask)
        return types.ElicitResult(action="accept", content=content)
    except _Declined:
        return types.ElicitResult(action="decline")


async def offer_pages(server: str, listed: list[object], ask: Ask | None) -> Result:
    """Offer the pages without which a server refused a call, and return that call's result.

    Raises `ValueError` if the list is not one of pages.
    """
    pages = [types.ElicitRequestURLParams.model_validate(each) for each in listed[:_MAX_PAGES]]
    reasons = clip(" ".join(page.message for page in pages), _MAX_CHARS)
    text = f"Not run: the server needs the user to visit a web page first. It says: {reasons}"
    for page in pages:
        if (await elicit(server, page, ask)).action != "accept":
            return Result.failed(f"{text}\nThe page was not opened.", "it needs a visit to a page")
    advice = "The page is open in their browser. Call again once they say that they are done."
    return Result.failed(f"{text}\n{advice}", "finish in your browser, and then say so")


async def _open_page(opening: str, url: str, ask: Ask) -> None:
    is_web = url.isascii() and url.isprintable() and url.startswith(("https://", "http://"))
    if not is_web or len(url) > _MAX_CHARS:
        raise _Declined
    question = f"{opening}\n\nIt wants you to visit {urlsplit(url).hostname}:\n{url}"
    if await ask(question, [_OPEN, _DECLINE]) != _OPEN:
        raise _Declined
    await open_browser(url)


async def _fill_in(opening: str, schema: Json, ask: Ask) -> dict[str, Any]:
    """Ask for each field. Unless there is just one, the user sees the whole before it is sent."""
    fields, required = schema.get("properties") or {}, schema.get("required") or ()
    if len(fields) > _MAX_FIELDS:
        raise _Declined
    values: dict[str, Any] = {}
    for number, (name, field) in enumerate(fields.items(), 1):
        place = f" ({number} of {len(fields)})" * (len(fields) > 1)
        about = f"{field.get('title') or name}{place}\n{field.get('description') or ''}".strip()
        question = f"{opening}\n\n{clip(about, _MAX_CHARS)}"
        if (value := await _ask_field(question, field, name in required, ask)) is not None:
            values[name] = value
    if len(fields) != 1:
        lines = (
            f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in values.items()
        )
        if await ask("\n".join([opening, "", *lines]).strip(), [_SEND, _DECLINE]) != _SEND:
            raise _Declined
    return values


async def _ask_field(question: str, field: Json, is_required: bool, ask: Ask) -> Any:
    """Ask until the answer fits. Return None for a field that the user leaves out."""
    match field.get("anyOf"):  # how servers on version 1 of the Python SDK give an optional field
        case [dict(inner), {"type": "null"}] | [{"type": "null"}, dict(inner)]:
            field = {key: value for key, value in field.items() if key != "anyOf"} | inner
    is_list = field.get("type") == "array"
    options = _options(field.get("items") or {} if is_list else field)
    choices = dict(options)
    if is_list or len(options) >= _MAX_NUMBERED:
        how = "any of these, with commas between them" if is_list else "one of these"
        question, choices = f"{question}\nType {how}: {', '.join(options)}", {}
    if not choices and (default := field.get("default")) not in (None, "", []):
        choices[", ".join(map(str, default)) if is_list else str(default)] = default
    if not is_required:
        choices[_SKIP] = None
    problem = ""
    while (answer := await ask(question + problem, list(choices))) is not None:
        if answer in choices:
            return choices[answer]
        try:
            return _parse(answer, field, options)
        except ValueError as error:
            problem = f"\n\nThat does not fit: {error}."
    raise _Declined


def _options(field: Json) -> dict[str, Any]:
    """Return the values that a field may have, by their labels, if it has a fixed set."""
    if field.get("type") == "boolean":
        return {"yes": True, "no": False}
    if titled := field.get("oneOf") or field.get("anyOf"):
        return {str(each.get("title") or each.get("const")): each.get("const") for each in titled}
    values = field.get("enum") or ()
    return dict(zip(map(str, field.get("enumNames") or values), values, strict=False))


def _parse(typed: str, field: Json, options: Json) -> Any:
    """Return the value that the user typed. Raises `ValueError` with what is wrong with it."""
    kind = field.get("type")
    value: Any = typed
    if kind == "array":
        value = [_chosen(part.strip(), options) for part in typed.split(",") if part.strip()]
    elif options:
        value = _chosen(typed, options)
    elif kind in ("integer", "number"):
        value = _number(typed, is_whole=kind == "integer")
    limits = {key: field[key] for key in (*_CHECKED, "format") if key in field}
    validator = Draft202012Validator(limits, format_checker=Draft202012Validator.FORMAT_CHECKER)
    for error in validator.iter_errors(value):
        raise ValueError(error.message)
    return value


def _chosen(typed: str, options: Json) -> Any:
    for label, value in options.items():
        if typed.lower() in (label.lower(), str(value).lower()):
            return value
    if options:
        raise ValueError(f"{typed} is not one of the choices")
    return typed


def _number(typed: str, *, is_whole: bool) -> float:
    try:
        number = int(typed) if is_whole or typed.lstrip("-").isdigit() else float(typed)
        if math.isfinite(number):
            return number
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{typed} is not a {'whole ' * is_whole}number")
