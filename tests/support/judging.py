"""A small project, and a policy to judge calls in it. Nothing here runs a command."""

import os

from agentrepl.cli.project import open_project
from agentrepl.core.decision import Mode
from agentrepl.core.effects import Effects
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.rules import Rules, parse_rule
from agentrepl.policy.policy import Policy

FILES = {
    "app/a.py": "import os\n",
    "app/f": "b\na\n",
    "app/data.json": '{"name": "x"}\n',
    "app/README.md": "# App\n",
    "app/.env": "TOKEN=made-up\n",
    "app/.env.example": "TOKEN=\n",
    "app/.gitignore": "build/\n",
    "app/.git/HEAD": "ref: refs/heads/main\n",
    "app/src/main.py": "print(1)\n",
    "app/src/util.py": "x = 1\n",
    "app/build/site.key": "made-up\n",
    "app/odd/-delete": "",
    "app/bare/HEAD": "",
    "app2/x": "beside\n",
}

_policies = {}


def make_project(folder):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "app/out").symlink_to(folder / "app2")
    return Workspace(folder / "app").root


def policy_for(root, mode="ask", has_sandbox=False, **lists):
    rules = Rules(**{name: map(parse_rule, texts) for name, texts in lists.items()})
    return Policy(
        Mode(mode), Workspace(root), lambda path: path.name == "saved", rules, has_sandbox
    )


def judge(root, command, mode="ask", **settings):
    return _judged(policy_for(root, mode, **settings), command)


def judge_again(root, command, mode="ask", **settings):
    """Like `judge`, with one policy for all of a test's commands, as a conversation has."""
    key = os.environ["HOME"], root, mode, repr(settings)
    if key not in _policies:
        _policies[key] = policy_for(root, mode, **settings)
    return _judged(_policies[key], command)


def _judged(policy, command):
    decision = policy.judge(Effects(runs=command), tool="bash")
    assert "could not be judged" not in decision.reason, command
    return decision


def verdict_in(folder, call, mode="bypass", tool="bash"):
    """Judge a command, or effects, by the settings files that apply in a folder."""
    project = open_project(folder=folder)
    policy = Policy(Mode(mode), project.workspace, lambda _: False, project.permissions.rules)
    decision = policy.judge(Effects(runs=call) if isinstance(call, str) else call, tool=tool)
    assert "could not be judged" not in decision.reason, call
    return decision.verdict
