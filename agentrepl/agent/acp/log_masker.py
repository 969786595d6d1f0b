"""Keeps the secrets that another agent has seen out of our log and our saved outputs."""

from typing import TypeVar

from attrs import evolve

from agentrepl.core.calls import Result
from agentrepl.policy.policy import Policy
from agentrepl.policy.secrets.copied_log import with_strings
from agentrepl.policy.secrets.redactor import Redactor
from agentrepl.policy.secrets.registry import SecretRegistry

_Part = TypeVar("_Part")


class LogMasker:
    """Masks what our gate has no redactor for: calls that were not held, and the agent's words."""

    def __init__(self) -> None:
        self._registry = SecretRegistry()
        self._for_any_program = self._registry.known()

    def refresh(self, policy: Policy) -> None:
        """Look for the secrets around the project. It reads files, so it blocks."""
        self._for_any_program = self._registry.for_any_program(policy)

    def new_redactor(self) -> Redactor:
        return self._for_any_program.fork()

    def masked(self, part: _Part) -> _Part:
        """Return text or arguments without the secrets that the agent's model has repeated."""
        return with_strings(part, self._registry.known().mask_text)


def with_mask_note(result: Result, agent: str) -> Result:
    """Say of a masked result that its markers kept nothing from the agent."""
    note = f"[Secrets are masked in this log alone: {agent} has seen them.]"

    def noted(text: str) -> str:
        return text.removesuffix("\n") + f"\n{note}"

    return evolve(result, text=noted(result.text), output=result.output and noted(result.output))
