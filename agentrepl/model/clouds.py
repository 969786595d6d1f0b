"""Bedrock and Vertex: what each needs, and what each calls a model."""

import json
import os
from importlib.util import find_spec
from typing import Any

from agentrepl.records import frozen

_DATED = {"claude-haiku-4-5": "20251001"}


@frozen
class Cloud:
    name: str  # as the setting and the extra have it
    title: str
    switch: str  # Claude Code's variable
    module: str
    advice: str

    @property
    def is_installed(self) -> bool:
        try:
            return find_spec(self.module) is not None
        except ModuleNotFoundError:  # not even its parent is there
            return False

    @property
    def is_switched_on(self) -> bool:
        return os.environ.get(self.switch, "").strip().lower() in ("1", "true", "yes", "on")

    def model_id(self, model: str) -> str:
        """An id or an ARN that is the cloud's own already stays as it is."""
        stem = next((name for name, day in _DATED.items() if model == f"{name}-{day}"), model)
        day = _DATED.get(stem)
        if self is VERTEX:
            return f"{stem}@{day}" if day else model
        if not model.startswith("claude-"):
            return model
        return f"global.anthropic.{stem}-{day}-v1:0" if day else f"global.anthropic.{model}"

    def request(self, body: bytes) -> dict[str, Any]:
        """Their clients rewrite a request, so they need it parsed. Blocks on a long history."""
        fields: dict[str, Any] = json.loads(body)
        fields["model"] = self.model_id(fields["model"])
        # A mark on the last block is what both have taken for longest, and means the same.
        if mark := fields.pop("cache_control", None):
            fields["messages"][-1]["content"][-1]["cache_control"] = mark
        return fields


BEDROCK = Cloud(
    "bedrock",
    "Bedrock",
    "CLAUDE_CODE_USE_BEDROCK",
    "boto3",
    "Check AWS_REGION and your AWS credentials.",
)
VERTEX = Cloud(
    "vertex",
    "Vertex",
    "CLAUDE_CODE_USE_VERTEX",
    "google.auth",
    "Check ANTHROPIC_VERTEX_PROJECT_ID, CLOUD_ML_REGION and your Google credentials.",
)
CLOUDS = (BEDROCK, VERTEX)
