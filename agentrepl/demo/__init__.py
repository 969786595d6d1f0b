"""A scripted model that fixes a real bug with the real tools, in a scratch project."""

from functools import partial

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


def demo_model(*, is_plain: bool = False) -> Model:
    return ScriptedModel(partial(next_reply, is_plain=is_plain), pace_seconds=_PACE_SECONDS)
