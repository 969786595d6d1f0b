"""A subagent's limit on a command means what the same allow rule does."""

import pytest

from agentrepl.core.effects import Effects
from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.tool_limits import is_within, parse_limit


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("find *", "find . -name a", "find . -name a -delete"),
        ("git add *", "git add a", "git -C .. add a"),
        ("make *", "nice make a", "env make a"),
    ],
)
def test_a_limit_is_no_wider_than_its_rule(tmp_path, pattern, inside, outside):
    limits, workspace = [parse_limit("bash", pattern, tmp_path)], Workspace(tmp_path)
    assert is_within(limits, Effects(runs=inside), workspace, tmp_path)
    assert not is_within(limits, Effects(runs=outside), workspace, tmp_path)
