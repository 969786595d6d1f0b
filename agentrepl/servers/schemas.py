"""A server's schema as one that the API accepts. One that it refuses would fail every request."""

import json
import re
from typing import Any

from jsonschema import Draft202012Validator, SchemaError  # type: ignore[import-untyped]

from agentrepl.calls import Json
from agentrepl.model.shortening import clip

_JOINTS = ("allOf", "anyOf", "oneOf")
_PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_MAX_QUOTED_CHARS = 4000
_DEEPEST = 4


def acceptable(schema: Json) -> Json:
    """What cannot be kept is told in words. The server checks the arguments in any case."""
    try:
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


def _quoted(schema: Json) -> str:
    return f"The arguments must fit this schema: {clip(json.dumps(schema), _MAX_QUOTED_CHARS)}"


def _gathered(schema: Any, root: Json, depth: int) -> tuple[dict[str, Any], set[str]]:
    """The properties of every branch, and those that are required whichever is taken."""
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
