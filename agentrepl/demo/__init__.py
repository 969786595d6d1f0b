"""A scripted model that fixes a real bug with the real tools, in a scratch project."""

from agentrepl.demo.project import scratch_project
from agentrepl.demo.story import OPENING_PROMPT, next_reply
from agentrepl.model.protocol import Model
from agentrepl.model.scripted import ScriptedModel

__all__ = ["OPENING_PROMPT", "WELCOME", "demo_model", "scratch_project"]

WELCOME = (
    "This is a demo: the model is scripted, but the tools are real. "
    "They work in a scratch project that is deleted when you quit."
)
_PACE_SECONDS = 0.055


def demo_model() -> Model:
    return ScriptedModel(next_reply, pace_seconds=_PACE_SECONDS)
