"""How far the demo has come, read from the messages that a model would be sent."""

import re
from collections.abc import Sequence

from agentrepl.agent.results import REFUSED, refused_because
from agentrepl.agent.system_prompt import PLAN_BEGINS, PLAN_ENDS
from agentrepl.calls import Json
from agentrepl.records import frozen

_VERDICT = re.compile(r"^(?:OK|FAILED \(.*)$", re.MULTILINE)


@frozen
class Step:
    """A call and what came of it."""

    name: str
    arguments: Json
    text: str
    is_error: bool

    @property
    def is_verdict(self) -> bool:
        """The tests ran to their end."""
        return self.name == "bash" and bool(_VERDICT.search(self.text))

    @property
    def is_pass(self) -> bool:
        return self.is_verdict and not self.is_error

    @property
    def was_refused(self) -> bool:
        return self.text.startswith((REFUSED.text, refused_because("").text))

    @property
    def may_have_edited(self) -> bool:
        return self.name == "edit" and not self.was_refused

    def find(self, pattern: str) -> str:
        found = re.search(pattern, self.text, re.MULTILINE)
        return found[1] if found else ""


@frozen
class Situation:
    steps: Sequence[Step]
    latest: Sequence[Step]  # those that the model has not yet answered
    prompt: str  # what the user has said since its last response

    @classmethod
    def of(cls, messages: Sequence[Json]) -> "Situation":
        uses: dict[str, Json] = {}
        steps: list[Step] = []
        answered, prompt = 0, ""
        for message in messages:
            if message["role"] == "assistant":
                answered, prompt = len(steps), ""
            for block in message["content"]:
                if block["type"] == "tool_use":
                    uses[block["id"]] = block
                elif block["type"] == "tool_result":
                    use = uses[block["tool_use_id"]]
                    steps.append(
                        Step(use["name"], use["input"], block["content"], block["is_error"])
                    )
                elif block["type"] == "text" and message["role"] == "user":
                    prompt = prompt if block["text"] in (PLAN_BEGINS, PLAN_ENDS) else block["text"]
        return cls(steps, steps[answered:], prompt)

    def done(self, name: str) -> list[Step]:
        return [step for step in self.steps if step.name == name and not step.is_error]

    @property
    def verdict(self) -> Step | None:
        """The last test run, unless the code may have been edited after it."""
        for step in reversed(self.steps):
            if step.is_verdict:
                return step
            if step.may_have_edited:
                break
        return None

    @property
    def setback(self) -> Step | None:
        """A command or edit that has just been refused, stopped or has gone wrong."""
        gone_wrong = (
            step
            for step in self.latest
            if step.name in ("bash", "edit") and step.is_error and not step.is_verdict
        )
        return next(gone_wrong, None)
