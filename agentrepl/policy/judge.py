"""Decides from a call's effects whether it may run unasked."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve, field

from agentrepl.policy.decision import Decision, Mode
from agentrepl.policy.rules import Rules
from agentrepl.records import frozen
from agentrepl.tools.protocol import Effects
from agentrepl.tools.workspace import Workspace

if TYPE_CHECKING:
    from agentrepl.policy.deciding import Decider


@frozen
class Policy:
    """`is_our_file` knows saved outputs and the files of skills."""

    mode: Mode
    workspace: Workspace
    is_our_file: Callable[[Path], bool]
    rules: Rules = field(factory=Rules)
    has_sandbox: bool = False

    def judge(self, effects: Effects, *, tool: str = "", cwd: Path | None = None) -> Decision:
        """Never raises and runs nothing, but it looks at the disk: call it off the event loop."""
        return self._decider.judge(effects, tool=tool, cwd=cwd)

    def may_read(self, path: Path) -> bool:
        """Whether a resolved path that a tool met along the way can be read unasked."""
        return self._decider.may_read(path)

    def forbids_reading(self, path: Path | str) -> bool:
        """Whether it stays closed even inside a folder that the user has granted."""
        return self._decider.forbids_reading(path)

    def is_ruled(self, path: Path | str) -> bool:
        """Tell whether a rule denies reading a resolved path, or asks first."""
        return self._decider.is_ruled(path)

    def ruled_places(self) -> set[Path]:
        """Return the files and folders from which the rules against reading start."""
        return self._decider.ruled_places()

    @cached_property
    def in_ask_mode(self) -> "Policy":
        """Kept, because a policy's first decision resolves some sixty guarded places."""
        return evolve(self, mode=Mode.ASK)

    @cached_property
    def _decider(self) -> "Decider":
        # It takes 40 ms to import, which a conversation's first request need not wait for.
        from agentrepl.policy.deciding import Decider

        return Decider(self)


def warm_up() -> None:
    """Load the parser, and compile what the first decision would have to."""
    import agentrepl.policy.deciding  # noqa: F401
    from agentrepl.policy.commands.walking import acts_of

    acts_of("sed -n p", Path("/"), Path("/"))
