"""Trusting a project's settings, by the command or at the start of a conversation."""

from attrs import evolve

from agentrepl.config import server_file
from agentrepl.config.loading import PROJECT_FILE, trust_store
from agentrepl.config.settings import Layout
from agentrepl.config.trust import Trust
from agentrepl.faults import UsageError
from agentrepl.launch.interface import bare_appearance
from agentrepl.launch.settings import Project, open_project
from agentrepl.render.clean import reveal
from agentrepl.streams import print_result


def trust() -> int:
    project = open_project()
    root = project.workspace.root
    document = project.configuration.untrusted or project.configuration.project
    servers = project.configuration.server_file
    if document:
        trust_store().put(root, Trust.of(document.text))
    if servers:
        servers.record_trust()
    told = [
        f"Trusted {file.path}, until someone else changes it:\n\n{file.text}"
        for file in (document, servers)
        if file
    ]
    nothing = f"There is nothing to trust: {root} has no {PROJECT_FILE} or {server_file.NAME}."
    return print_result(reveal("\n".join(told) or nothing))


def offer_trust(project: Project, layout: Layout | None) -> Project:
    """Ask about each file that is not trusted. It is the text that was shown that is trusted."""
    return _offer_servers(_offer_settings(project, layout), layout)


def _offer_servers(project: Project, layout: Layout | None) -> Project:
    configuration, file = project.configuration, project.configuration.server_file
    if file is None or file.is_trusted:
        return project

    from agentrepl.ui.standalone.trust import SERVERS, ask_trust

    if not ask_trust(str(file.path), file.text, bare_appearance(configuration, layout), SERVERS):
        return project
    notices = tuple(notice for notice in configuration.notices if notice != server_file.IGNORED)
    try:
        file.record_trust()
    except UsageError as error:
        notices += (f"{error} It holds until you quit.",)
    trusted = evolve(configuration, server_file=evolve(file, is_trusted=True), notices=notices)
    return evolve(project, configuration=trusted)


def _offer_settings(project: Project, layout: Layout | None) -> Project:
    document = project.configuration.untrusted
    if document is None:
        return project
    appearance = bare_appearance(project.configuration, layout)

    from agentrepl.ui.standalone.trust import ask_trust

    if not ask_trust(str(document.path), document.text, appearance):
        return project
    given = Trust.of(document.text)
    project = open_project(given)
    try:
        trust_store().put(project.workspace.root, given)
    except UsageError as error:
        notices = (*project.configuration.notices, f"{error} It holds until you quit.")
        return evolve(project, configuration=evolve(project.configuration, notices=notices))
    return project
