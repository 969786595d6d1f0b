from pathlib import Path

import pytest

from agentrepl.policy.decision import Decision, Mode, Verdict
from agentrepl.policy.judge import Policy
from agentrepl.tools.protocol import Effects
from agentrepl.tools.workspace import Workspace

INSIDE, BESIDE, SAVED = Path("/project/app/a.py"), Path("/project/app2/x"), Path("/saved/1.txt")
OUTSIDE = "/project/app2/x (outside the workspace)"


@pytest.mark.parametrize(
    ("effects", "verdict", "reason"),
    [
        (Effects(), Verdict.ALLOW, "changes nothing"),
        (Effects(reads=(INSIDE, SAVED)), Verdict.ALLOW, "reads only"),
        (Effects(reads=(INSIDE, BESIDE)), Verdict.ASK, f"reads {OUTSIDE}"),
        (Effects(reads=(INSIDE,), writes=(INSIDE,)), Verdict.ASK, "writes a.py"),
        (Effects(reads=(BESIDE,), writes=(BESIDE,)), Verdict.ASK, f"writes {OUTSIDE}"),
        (Effects(writes=(SAVED,)), Verdict.ASK, "writes /saved/1.txt (outside the workspace)"),
        (Effects(runs=""), Verdict.ASK, "runs a command"),
        (Effects(runs="ls", fetches=("URL",)), Verdict.ASK, "runs a command and fetches URL"),
    ],
)
def test_only_reads_inside_the_workspace_run_unasked_except_in_bypass(effects, verdict, reason):
    def judge(mode):
        return Policy(mode, Workspace(INSIDE.parent), SAVED.__eq__).judge(effects)

    assert judge(Mode.ASK) == Decision(verdict, reason)
    assert judge(Mode.BYPASS).verdict is Verdict.ALLOW
