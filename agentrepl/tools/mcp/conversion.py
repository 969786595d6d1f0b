"""Converts a server's tools into definitions that an API takes, and its answers into results."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from attrs import evolve
from jsonschema import Draft202012Validator, SchemaError  # type: ignore[import-untyped]
from mcp import types

from agentrepl.core.blocks import tool_definition
from agentrepl.core.calls import Media, Result, ToolError
from agentrepl.core.json_data import Json
from agentrepl.core.text import clip, scrub_json
from agentrepl.tools.files.images import describe_image, prepare_image

_JOINTS = ("allOf", "anyOf", "oneOf")
_PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_MAX_QUOTED_CHARS = _MAX_DESCRIPTION_CHARS = 4000
_DEEPEST = 4

_MAX_MODEL_CHARS, _MAX_USER_CHARS = 50_000, 1_000_000
_MAX_IMAGES = 5


def usable_tools(listed: list[Any]) -> Iterator[Json]:
    """Keep of each listed tool what is used here, so that one fault does not fail the list."""
    for tool in listed:
        if isinstance(tool, dict) and isinstance(tool.get("name"), str):
            given = tool.get("inputSchema")
            schema = {**(given if isinstance(given, dict) else {}), "type": "object"}
            properties = schema.pop("properties", None)
            if isinstance(properties, dict):
                schema["properties"] = {
                    name: each if isinstance(each, dict) else {}
                    for name, each in properties.items()
                }
            if not isinstance(schema.get("required", []), list):
                del schema["required"]
            words = {
                k: tool[k] for k in ("name", "title", "description") if type(tool.get(k)) is str
            }
            yield {**words, "inputSchema": schema}


def to_definition(name: str, tool: types.Tool) -> Json:
    description = clip(tool.description or tool.title or tool.name, _MAX_DESCRIPTION_CHARS)
    schema = api_schema(tool.input_schema)
    definition: Json = scrub_json(tool_definition(name, description, schema))
    return definition


def api_schema(schema: Json) -> Json:
    """Return a schema that the API accepts, with what cannot be kept told in words.

    The server checks the arguments in any case.
    """
    try:
        schema = _without_odd_patterns(schema)
        Draft202012Validator.check_schema(dict(schema))
    except (SchemaError, RecursionError):
        return {"type": "object", "description": _quoted(schema)}
    kept = {key: value for key, value in schema.items() if key not in (*_JOINTS, "$ref", "$schema")}
    if joined := {key: schema[key] for key in (*_JOINTS, "$ref") if key in schema}:
        properties, required = _gathered(schema, schema, 0)
        description = f"{schema.get('description', '')} {_quoted(joined)}".strip()
        kept |= {"properties": properties, "required": sorted(required), "description": description}
    if not all(map(_PROPERTY.fullmatch, kept.get("properties", {}))):
        return {"type": "object", "description": _quoted(schema)}
    return {**kept, "type": "object"}


def _without_odd_patterns(node: Any) -> Any:
    """Move to its description each pattern that not every validator can compile."""
    if isinstance(node, list):
        return list(map(_without_odd_patterns, node))
    if not isinstance(node, dict):
        return node
    kept = {key: _without_odd_patterns(value) for key, value in node.items()}
    if isinstance(pattern := kept.get("pattern"), str):
        try:
            re.compile(pattern)
        except (re.error, OverflowError):
            del kept["pattern"]
            kept["description"] = f"{kept.get('description', '')} It must match {pattern}".strip()
    return kept


def _quoted(schema: Json) -> str:
    return f"The arguments must fit this schema: {clip(json.dumps(schema), _MAX_QUOTED_CHARS)}"


def _gathered(schema: Any, root: Json, depth: int) -> tuple[dict[str, Any], set[str]]:
    """Collect the properties of every branch, and those that are required whichever is taken."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return {}, set()
    own, required = schema.get("properties", {}), set(schema.get("required", ()))
    shapes: dict[str, list[Any]] = {}
    groups = [(joint, schema.get(joint, ())) for joint in _JOINTS]
    for joint, branches in (*groups, ("allOf", [_target(schema.get("$ref", ""), root)])):
        parts = [_gathered(branch, root, depth + 1) for branch in branches]
        if needs := [needed for _, needed in parts]:
            required |= set.union(*needs) if joint == "allOf" else set.intersection(*needs)
        for name, shape in (item for properties, _ in parts for item in properties.items()):
            if shape not in shapes.setdefault(name, []):
                shapes[name].append(shape)
    merged = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in shapes.items()}
    return merged | own, required


def _target(reference: str, root: Json) -> Any:
    match reference.split("/"):
        case ["#", "$defs" | "definitions" as home, name]:
            return root.get(home, {}).get(name)
    return None


def prompt_result(answer: types.GetPromptResult) -> Result:
    """Join a prompt's messages. Who says each is told only if the assistant has a part."""
    is_dialogue = any(message.role != "user" for message in answer.messages)
    content: list[types.ContentBlock] = []
    for message in answer.messages:
        content += [types.TextContent(text=f"[{message.role}]")] * is_dialogue
        content.append(message.content)
    return to_result(types.CallToolResult(content=content))


def resource_result(answer: types.ReadResourceResult) -> Result:
    content: list[types.ContentBlock] = [
        types.EmbeddedResource(resource=each) for each in answer.contents
    ]
    return to_result(types.CallToolResult(content=content))


def to_result(answer: types.CallToolResult) -> Result:
    """Convert a server's answer into a bounded result. Images take time, so call it in a thread."""
    media: list[Media] = []
    parts = [_text(block, media) for block in answer.content]
    structured = answer.structured_content
    if structured is not None and not any(_repeats(part, structured) for part in parts):
        parts.append(json.dumps(structured, ensure_ascii=False))
    whole = "\n".join(filter(str.strip, parts))
    if answer.is_error:
        text = clip(whole or "The server reported an error, and gave no cause.", _MAX_MODEL_CHARS)
        return Result.failed(text, text.strip().splitlines()[0][:200])
    text = clip(whole, _MAX_MODEL_CHARS)
    output = None if text == whole else clip(whole, _MAX_USER_CHARS)
    return evolve(Result.succeeded(text, output=output), media=tuple(media))


def _text(block: types.ContentBlock, media: list[Media]) -> str:
    """Return a block as text. An image is added to `media`, and leaves a line in its place."""
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            return _image("The attachment", block.data, media)
        case types.ResourceLink():
            return f"[resource {block.name}: {block.uri}] {block.description or ''}".rstrip()
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[resource {resource.uri}]\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as binary):
            if (binary.mime_type or "").startswith("image/"):
                return _image(f"The resource {binary.uri}", binary.blob, media)
            return f"[resource {binary.uri}: {binary.mime_type or 'binary data'}, left out]"
    return f"[{block.type}, left out]"


def _image(name: str, data: str, media: list[Media]) -> str:
    if len(media) >= _MAX_IMAGES:
        return f"[image left out: a result carries {_MAX_IMAGES} at most]"
    try:
        image, facts = prepare_image(base64.b64decode(data))
    except ValueError:
        return "[image left out: not base64]"
    except ToolError as error:
        return f"[image left out: {error.result.error}]"
    media.append(image)
    return f"[{describe_image(name, facts)}]"


def _repeats(text: str, structured: object) -> bool:
    """Tell whether a text repeats the structured content, as servers are told to make it do."""
    if structured == {"result": text}:
        return True
    try:
        return structured in (value := json.loads(text), {"result": value})
    except (ValueError, RecursionError):
        return False
