"""This module loads the current folder's settings, and checks them in full."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from attrs import evolve

from agentrepl.core.config.front_matter import split_items
from agentrepl.core.config.loading import Configuration, load, trust_store
from agentrepl.core.config.rule_files import ProjectFile
from agentrepl.core.config.schema import check_choice
from agentrepl.core.config.settings import RuleKind
from agentrepl.core.config.trust import Trust
from agentrepl.core.decision import Mode
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace, added_folder_problem
from agentrepl.core.rules import BadRule
from agentrepl.core.runtime.errors import UsageError
from agentrepl.model.providers.table import provider_names
from agentrepl.policy.claude_rules import parse_either
from agentrepl.policy.permissions import Origin, Permissions, RuleEntry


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
    added: Sequence[Path] = (),
) -> Project:
    """Load a folder's settings, with a notice for each guard that cannot hold.

    `accepted` stands in for stored trust. `given` and `added` are the rules and the resolved
    folders that the caller adds, and `functions` a Python caller's tools. Raises `UsageError`.
    """
    workspace = Workspace(folder or working_folder())
    configuration = load(workspace.root, accepted)
    for document in (*configuration.documents, *configuration.untrusted):
        with document.checked():
            check_choice(("mode",), document.values.get("mode", Mode.ASK), list(Mode))
    permissions = Permissions.of(configuration, ProjectFile(workspace.root, trust_store()), given)
    has_files = configuration.documents or configuration.claude_settings
    if has_files or configuration.server_files or given:
        from agentrepl.cli.guard_check import unheld_guards  # a bare start is spared its 4 ms

        unheld = unheld_guards(configuration, permissions, workspace.root, functions)
        configuration = evolve(configuration, guard_notices=(*configuration.guard_notices, *unheld))
    workspace = workspace.adding((*configuration.added_folders, *added))
    return Project(workspace, configuration, permissions)


def flag_rules(allow: Sequence[str], deny: Sequence[str]) -> list[RuleEntry]:
    """Parse the rules of --allow and --deny, each of which may be a list. Raises `UsageError`."""
    return [*_flag_entries("allow", allow), *_flag_entries("deny", deny)]


def _flag_entries(kind: RuleKind, texts: Sequence[str]) -> list[RuleEntry]:
    rules = [rule for text in texts for rule in _listed(text)]
    try:
        return [RuleEntry(kind, t, Origin.FLAG, parsed=parse_either(t, kind)) for t in rules]
    except BadRule as error:
        raise UsageError(f"--{kind}: {error}") from None


def _listed(text: str) -> list[str]:
    """Split `Bash(a),Bash(b)`, which would else pass for one rule that matches nothing."""
    parts = list(split_items(text, ", "))
    is_list = parts and all(re.fullmatch(r"[\w*?.-]+(\(.*\))?", part, re.DOTALL) for part in parts)
    return parts if is_list else [text]


def flag_folders(names: Sequence[str]) -> list[Path]:
    """Resolve the folders of --add-dir. Raises `UsageError`."""
    folders = [Workspace(working_folder()).resolve(name) for name in names]
    for name, folder in zip(names, folders, strict=True):
        if cause := added_folder_problem(folder):
            raise UsageError(f"--add-dir {name}: {cause}.")
    return folders


def check_trusted(model: str, project: Project) -> None:
    """Raise `UsageError` if a model's provider is declared only in a file that waits for trust.

    Its name would otherwise be taken for one of Claude's, and the conversation be sent there.
    """
    configuration, (prefix, colon, _) = project.configuration, model.partition(":")
    if colon and prefix not in provider_names(configuration.settings):
        for document in configuration.untrusted:
            if prefix in document.values.get("providers", {}):
                raise UsageError(
                    f"The provider {prefix} is declared in {document.path}, which is not trusted. "
                    "To trust the file: agentrepl trust"
                )


def working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError("The current folder no longer exists. Change to one that does.") from None
