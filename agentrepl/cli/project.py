"""This module loads the current folder's settings, checks them in full, and makes the model."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from attrs import evolve

from agentrepl.core.config.loading import Configuration, load, trust_store
from agentrepl.core.config.rule_files import ProjectFile
from agentrepl.core.config.schema import SettingError, check_choice
from agentrepl.core.config.settings import Settings
from agentrepl.core.config.trust import Trust
from agentrepl.core.decision import Mode
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.runtime.errors import UsageError
from agentrepl.model.catalog import DEFAULT_MODEL
from agentrepl.model.providers.claude.client import ClaudeModel
from agentrepl.model.providers.claude.endpoints import CLOUDS, BadBaseUrl, Cloud
from agentrepl.policy.permissions import Permissions, RuleEntry


@frozen
class Project:
    """Holds a folder with its settings and its saved rules."""

    workspace: Workspace
    configuration: Configuration
    permissions: Permissions

    def mode(self, flag: str | None) -> Mode:
        """Return the mode that the flag names, or else the settings."""
        return Mode(flag or self.configuration.settings.mode or Mode.ASK)


def open_project(
    accepted: Mapping[Path, Trust] | None = None,
    folder: Path | None = None,
    *,
    functions: Collection[str] = (),
    given: Sequence[RuleEntry] = (),
) -> Project:
    """Load a folder's settings, with a notice for each guard that cannot hold.

    `accepted` stands in for stored trust. `functions` and `given` are the tools and the rules that
    a Python caller adds, and count only for those notices. Raises `UsageError`.
    """
    workspace = Workspace(folder or working_folder())
    configuration = load(workspace.root, accepted)
    for document in (*configuration.documents, *configuration.untrusted):
        with document.checked():
            check_choice(("mode",), document.values.get("mode", Mode.ASK), list(Mode))
    permissions = Permissions.of(configuration, ProjectFile(workspace.root, trust_store()))
    has_files = configuration.documents or configuration.claude_settings
    if has_files or configuration.server_files or given:
        from agentrepl.cli.guard_check import unheld_guards  # a bare start is spared its 4 ms

        unheld = unheld_guards(configuration, permissions, workspace.root, functions, given)
        configuration = evolve(configuration, guard_notices=(*configuration.guard_notices, *unheld))
    return Project(workspace, configuration, permissions)


def working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError("The current folder no longer exists. Change to one that does.") from None


def chosen_cloud(settings: Settings) -> Cloud | None:
    """Return the cloud that is chosen, or None for Anthropic's API and a gateway to it."""
    switched_on = (cloud for cloud in CLOUDS if cloud.is_switched_on)
    named = (cloud for cloud in CLOUDS if cloud.name == settings.provider)
    return next(named if settings.provider else switched_on, None)


def claude_model(settings: Settings, name: str | None, base_url: str | None = None) -> ClaudeModel:
    cloud = chosen_cloud(settings)
    if cloud and not cloud.is_installed:
        raise UsageError(
            f"{cloud.title} needs an extra. In agentrepl's checkout, run: "
            f"pip install '.[{cloud.name}]'"
        )
    variable = f"ANTHROPIC_{cloud.name.upper()}_BASE_URL" if cloud else "ANTHROPIC_BASE_URL"
    is_overridden = base_url or os.environ.get(variable, "").strip()
    try:
        return ClaudeModel(
            name or settings.model or DEFAULT_MODEL,
            base_url=base_url if is_overridden else settings.base_url,
            cloud=cloud,
            api=settings.api,
            effort=settings.effort,
        )
    except BadBaseUrl as error:
        if is_overridden:
            raise UsageError(str(error)) from error
        raise SettingError(
            ("base_url",), "should look like https://HOST or http://HOST:PORT."
        ) from error
