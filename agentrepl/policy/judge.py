"""Decides from a call's effects whether it may run unasked."""

from collections.abc import Callable, Sequence
from pathlib import Path

from attrs import field, frozen

from agentrepl.policy.decision import Decision, Mode, Verdict
from agentrepl.policy.paths import is_secret_name
from agentrepl.policy.rules import Rules
from agentrepl.tools.protocol import Effects
from agentrepl.tools.workspace import Workspace


@frozen
class Policy:
    """`is_saved_output` knows the files in which the tools keep long output."""

    mode: Mode
    workspace: Workspace
    is_saved_output: Callable[[Path], bool]
    rules: Rules = field(factory=Rules)
    has_sandbox: bool = False

    def judge(self, effects: Effects, *, tool: str = "", cwd: Path | None = None) -> Decision:
        concerns = self._concerns(effects)
        if not concerns:
            return Decision(Verdict.ALLOW, "reads only" if effects.reads else "changes nothing")
        verdict = Verdict.ALLOW if self.mode is Mode.BYPASS else Verdict.ASK
        return Decision(verdict, " and ".join(concerns))

    def may_read(self, path: Path) -> bool:
        """Whether a resolved path can be read unasked."""
        return self.mode is Mode.BYPASS or self._is_ours(path)

    def forbids_reading(self, path: Path) -> bool:
        return self.mode is not Mode.BYPASS and is_secret_name(path.name)

    def _is_ours(self, path: Path) -> bool:
        return self.workspace.contains(path) or self.is_saved_output(path)

    def _concerns(self, effects: Effects) -> list[str]:
        concerns = []
        if effects.runs is not None:
            concerns.append("runs a command")
        if effects.writes:
            concerns.append(f"writes {self._describe(effects.writes)}")
        if foreign := [
            path for path in effects.reads if not self._is_ours(path) and path not in effects.writes
        ]:
            concerns.append(f"reads {self._describe(foreign)}")
        if effects.fetches:
            concerns.append(f"fetches {', '.join(effects.fetches)}")
        return concerns

    def _describe(self, paths: Sequence[Path]) -> str:
        return ", ".join(
            self.workspace.display(path)
            + ("" if self.workspace.contains(path) else " (outside the workspace)")
            for path in paths
        )


def warm_up() -> None:
    import tree_sitter_bash  # noqa: F401
