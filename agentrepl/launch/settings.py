"""The current folder's settings, checked in full."""

from pathlib import Path

from agentrepl.config.loading import Configuration, load, trust_store
from agentrepl.config.mistakes import check_choice
from agentrepl.config.rule_files import ProjectFile
from agentrepl.config.trust import Trust
from agentrepl.faults import UsageError
from agentrepl.policy.decision import Mode
from agentrepl.policy.permissions import Permissions
from agentrepl.records import frozen
from agentrepl.tools.workspace import Workspace


@frozen
class Project:
    workspace: Workspace
    configuration: Configuration
    permissions: Permissions

    def mode(self, flag: str | None) -> Mode:
        return Mode(flag or self.configuration.settings.mode or Mode.ASK)


def open_project(trust: Trust | None = None, folder: Path | None = None) -> Project:
    """`trust` stands in for the stored one. Raises `UsageError`."""
    workspace = Workspace(folder or working_folder())
    configuration = load(workspace.root, trust)
    for document in (configuration.user, configuration.untrusted or configuration.project):
        if document:
            with document.checked():
                check_choice(("mode",), document.values.get("mode", Mode.ASK), list(Mode))
    permissions = Permissions.of(configuration, ProjectFile(workspace.root, trust_store()))
    return Project(workspace, configuration, permissions)


def working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError("The current folder no longer exists. Change to one that does.") from None
