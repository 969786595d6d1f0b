"""Holds the model's last answer to a JSON Schema, as `--output-schema` asks."""

import itertools
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from agentrepl.core.config.toml_document import read_text
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.text import clip

if TYPE_CHECKING:
    from jsonschema.protocols import Validator  # type: ignore[import-untyped]
    from referencing import Resource

MAX_ATTEMPTS = 3
_MAX_PROBLEMS = 5
_PROBLEM_CHARS = 300
_FENCED = re.compile(r"^```\w*[ \t]*\n(.*?)\n```[ \t]*$", re.DOTALL | re.MULTILINE)


class OutputSchema:
    """Words the demand for JSON, checks answers, and keeps the last one if it was valid."""

    def __init__(self, path: Path) -> None:
        """Read the schema. Raises `UsageError`."""
        self.accepted: str | None = None
        if (read := read_text(path)) is None:
            raise UsageError(f"--output-schema: there is no file {path}.")
        try:
            schema = json.loads(read[0], parse_constant=_refuse)
            self._validator = _validator(schema)
        except (ValueError, RecursionError) as error:
            cause = clip(str(error), _PROBLEM_CHARS)
            raise UsageError(f"--output-schema: {path} is not a JSON Schema: {cause}") from None
        self.demand = (
            "[A program reads your last message. When the work is done, make that message one "
            f"JSON value and nothing else, valid under this JSON Schema:\n{json.dumps(schema)}]"
        )

    def check(self, answer: str) -> str:
        """Say what is wrong with an answer, or accept it and return "". It may block.

        The JSON may stand in a code block, if that is the only one.
        """
        self.accepted, blocks = None, _FENCED.findall(answer)
        text = (blocks[0] if len(blocks) == 1 else answer).strip()
        try:
            value = json.loads(text, parse_constant=_refuse)
            errors = list(itertools.islice(self._validator.iter_errors(value), _MAX_PROBLEMS))
        except ValueError as error:
            return f"it is not JSON ({error})"
        except RecursionError:
            return "it is nested too deeply, or the schema refers to itself without end"
        self.accepted = None if errors else text
        return "; ".join(clip(f"{e.json_path}: {e.message}", _PROBLEM_CHARS) for e in errors)


def _validator(schema: object) -> "Validator":
    """Return a validator that never fetches a reference. Raises `ValueError`."""
    from jsonschema import Draft202012Validator, SchemaError, validators  # type: ignore[import-untyped]
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    if not (isinstance(schema, dict) and isinstance(schema.get("$schema", ""), str)):
        raise ValueError('it should look like {"type": "object", ...}')
    kind = validators.validator_for(schema, Draft202012Validator)
    registry: Registry[Any] = Registry()
    try:
        kind.check_schema(schema)
        resource = Resource.from_contents(schema, DRAFT202012)
        _follow_references(resource, registry.resolver_with_root(resource))
    except SchemaError as error:
        raise ValueError(f"{error.json_path}: {error.message}") from None
    except Unresolvable as error:
        raise ValueError(f"the $ref {error.ref} leads to nothing in this file") from None
    return kind(schema, registry=registry)


def _follow_references(resource: "Resource[Any]", resolver: Any) -> None:
    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        resolver.lookup(resource.contents["$ref"])
    for each in resource.subresources():
        _follow_references(each, resolver.in_subresource(each))


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")
