"""What is looked up on disk before the user is asked."""

from agentrepl.policy.decision import Check, Decision
from agentrepl.tools.protocol import Effects
from agentrepl.tools.workspace import Workspace


def run_checks(decision: Decision, effects: Effects, workspace: Workspace) -> tuple[Check, ...]:
    """Blocks for about 300 ms at most."""
    return ()
