"""Trusting a project's settings, by the command or at the start of a conversation."""

from attrs import evolve

from agentrepl.config.loading import PROJECT_FILE, trust_store
from agentrepl.config.settings import Layout
from agentrepl.config.trust import Trust
from agentrepl.faults import UsageError
from agentrepl.headless.streams import print_result
from agentrepl.launch.interface import bare_appearance
from agentrepl.launch.settings import Project, open_project
from agentrepl.render.clean import reveal


def trust() -> int:
    project = open_project()
    root = project.workspace.root
    document = project.configuration.untrusted or project.configuration.project
    if document is None:
        return print_result(reveal(f"There is nothing to trust: {root} has no {PROJECT_FILE}."))
    trust_store().put(root, Trust.of(document.text))
    heading = f"Trusted {document.path}, until someone else changes it:"
    return print_result(reveal(f"{heading}\n\n{document.text}"))


def offer_trust(project: Project, layout: Layout | None) -> Project:
    """Ask about a file that is not trusted. It is the text that was shown that is trusted."""
    document = project.configuration.untrusted
    if document is None:
        return project
    appearance = bare_appearance(project.configuration, layout)

    from agentrepl.ui.trust import ask_trust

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
