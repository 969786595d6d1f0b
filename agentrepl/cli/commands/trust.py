"""This module records trust in a project's settings, by `agentrepl trust` or at start-up."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from attrs import evolve

from agentrepl.cli.layouts import bare_appearance
from agentrepl.cli.project import Project, open_project
from agentrepl.core.config import loading
from agentrepl.core.config.discovery import PROJECT_FILE
from agentrepl.core.config.loading import project_of, trust_store
from agentrepl.core.config.settings import Layout
from agentrepl.core.config.trust import Trust
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.runtime.streams import print_result
from agentrepl.view.text.clean import reveal


def trust() -> int:
    """Trust and print every file of the project, from its root down to the current folder."""
    project = open_project()
    root, configuration = project.workspace.root, project.configuration
    folders = configuration.folders.project
    documents = [each for each in configuration.projects if project_of(each) in folders]
    for document in documents:
        trust_store().put(project_of(document), Trust.of(document.text))
    for servers in configuration.server_files:
        servers.record_trust()
    texts = {each.path: each.text for each in documents}
    texts |= {each.path: each.text for each in configuration.server_files}
    told = [f"Trusted {path}, until someone else changes it:\n\n{texts[path]}" for path in texts]
    nothing = f"There is nothing to trust: {root} has no {PROJECT_FILE} or {loading.MCP_FILE_NAME}."
    return print_result(reveal("\n".join(told) or nothing))


def offer_trust(project: Project, layout: Layout | None) -> Project:
    """Ask about each file that is not trusted, and return the project as it then stands.

    It is the text that was shown that is trusted.
    """
    configuration = project.configuration
    server_files = [file for file in configuration.server_files if not file.is_trusted]
    if not (configuration.untrusted or server_files):
        return project

    from agentrepl.ui.screen.standalone.app import SERVERS, SETTINGS, Matter, ask_trust

    appearance = bare_appearance(configuration, layout)
    accepted: dict[Path, Trust] = {}
    failures = []

    def offer(path: Path, text: str, matter: Matter, record: Callable[[], None]) -> None:
        if ask_trust(str(path), text, appearance, matter):
            accepted[path] = Trust.of(text)
            try:
                record()
            except UsageError as error:
                failures.append(f"{error} It holds until you quit.")

    for document in configuration.untrusted:
        record = partial(trust_store().put, project_of(document), Trust.of(document.text))
        offer(document.path, document.text, SETTINGS, record)
    for file in server_files:
        offer(file.path, file.text, SERVERS, file.record_trust)
    if not accepted:
        return project
    project = open_project(accepted)
    notices = (*project.configuration.trust_notices, *failures)
    return evolve(project, configuration=evolve(project.configuration, trust_notices=notices))
