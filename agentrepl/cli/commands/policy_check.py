"""`agentrepl policy check` prints the policy's decision about a command, without running it."""

from contextlib import closing

from agentrepl.cli.pipes import print_result
from agentrepl.cli.project import open_project
from agentrepl.core.decision import Mode
from agentrepl.core.runtime.errors import tell
from agentrepl.policy.audit import explain
from agentrepl.policy.policy import Policy
from agentrepl.policy.sandbox.bubblewrap import Sandbox
from agentrepl.tools.shell.bash import Bash


def check(command: str, mode_flag: str | None) -> int:
    project = open_project()
    workspace, mode = project.workspace, project.mode(mode_flag)
    with closing(Sandbox(workspace)) as sandbox:
        problem = sandbox.problem() if mode is Mode.AUTO else ""
    has_sandbox = mode is Mode.AUTO and not problem
    policy = Policy(mode, workspace, lambda _: False, project.permissions.rules, has_sandbox)
    effects = Bash(command).effects(workspace)
    preset = project.configuration.variables
    code = print_result(explain(policy.judge(effects, tool=Bash.name, preset=preset)))
    for notice in project.configuration.notices:
        tell(notice)
    if problem:
        tell(f"There is no sandbox: {problem}")
    return code
