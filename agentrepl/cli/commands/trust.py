"""This module records trust in settings files, by `agentrepl trust` or one question at start-up.

To put another kind of file behind that question, yield it from `_files`, and have its loader take
its trust from the `accepted` of `open_project`.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from attrs import evolve

from agentrepl.cli.layouts import bare_appearance
from agentrepl.cli.pipes import print_result
from agentrepl.cli.project import Project, open_project
from agentrepl.core.config import loading
from agentrepl.core.config.claude_settings import ClaudeSettings
from agentrepl.core.config.command_trust import find_command_grants
from agentrepl.core.config.discovery import CLAUDE_FILES, PROJECT_FILE
from agentrepl.core.config.loading import project_of, trust_store
from agentrepl.core.config.settings import Layout
from agentrepl.core.config.trust import Trust
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import plural
from agentrepl.core.runtime.errors import UsageError
from agentrepl.view.text.clean import reveal


@frozen
class _File:
    """Holds a file that trust applies to, as it was read."""

    path: Path
    kind: str  # a key of the question's `WORDINGS`
    text: Callable[[], str]  # what the user is shown
    digest: str
    record: Callable[[Trust], None]
    is_waiting: bool
    counts: Callable[[], str] = str  # of what it grants, where that is known


def trust() -> int:
    """Trust and print the user's Claude Code settings, and the project's files down to here."""
    project, told = open_project(), []
    for file in _files(project):
        file.record(Trust(file.digest))
        told.append(f"Trusted {file.path}, until someone else changes it:\n\n{file.text()}")
    names = f"{PROJECT_FILE}, {CLAUDE_FILES[0]} or {loading.MCP_FILE_NAME}"
    nothing = f"There is nothing to trust: {project.workspace.root} has no {names}."
    return print_result(reveal("\n".join(told) or nothing))


def offer_trust(project: Project, layout: Layout | None, reopen: Callable[..., Project]) -> Project:
    """Ask once about all the files that are not trusted, and return the project as it then stands.

    It is the text that was shown that is trusted. `reopen` is `open_project`, with the flags given.
    """
    if not (files := [file for file in _files(project) if file.is_waiting]):
        return project

    from agentrepl.ui.screen.standalone.trust import TrustAnswer, ask_trust

    shown = [(str(file.path), file.kind, file.text(), file.counts()) for file in files]
    answer = ask_trust(shown, bare_appearance(project.configuration, layout))
    if answer is TrustAnswer.NOT_NOW:
        return project
    accepted, failures = {}, []
    for file in files:
        is_trusted = answer is TrustAnswer.YES
        accepted[file.path] = Trust(file.digest) if is_trusted else Trust(refused=file.digest)
        try:
            file.record(accepted[file.path])
        except UsageError as error:
            failures.append(f"{error} It holds until you quit.")
    project = reopen(accepted)
    notices = (*project.configuration.trust_notices, *failures)
    return evolve(project, configuration=evolve(project.configuration, trust_notices=notices))


def _files(project: Project) -> Iterator[_File]:
    configuration = project.configuration
    waiting = {each.path for each in configuration.untrusted}
    for each in configuration.projects:
        if project_of(each) in configuration.folders.project:
            text, digest = partial(str, each.text), Trust.of(each.text).digest
            record = partial(trust_store().put, project_of(each))
            yield _File(each.path, "settings", text, digest, record, each.path in waiting)
    for servers in configuration.server_files:
        text, digest = partial(_server_lines, servers.text), Trust.of(servers.text).digest
        is_waiting = not (servers.is_trusted or servers.is_refused)
        counts = partial(_server_count, servers.text)
        yield _File(servers.path, "servers", text, digest, servers.record, is_waiting, counts)
    for file in configuration.claude_settings:
        if file.grants.keys and not file.is_outer:
            text = partial(_listing, file, project.workspace.root)
            counts = partial(_counts, file, project.workspace.root)
            is_waiting = file.needs_trust and not file.is_refused
            yield _File(file.path, "claude", text, file.digest, file.record, is_waiting, counts)
    for grants in find_command_grants(project.workspace.root):
        text, is_waiting = partial(str, grants.text), grants.is_waiting
        counts = partial(str, f"tools of {plural(len(grants.lines), 'command')}")
        yield _File(
            grants.place, "commands", text, grants.digest, grants.record, is_waiting, counts
        )


def _servers_in(text: str) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        match json.loads(text):
            case {"mcpServers": dict(entries)}:
                return entries
    return {}


def _server_lines(text: str) -> str:
    """Give each server of a `.mcp.json` one line, whole, so that the other files stay in sight."""
    spell = partial(json.dumps, ensure_ascii=False)
    return (
        "".join(f"{spell(name)}: {spell(each)}\n" for name, each in _servers_in(text).items())
        or text
    )


def _server_count(text: str) -> str:
    return plural(len(_servers_in(text)), "server")


def _listing(file: ClaudeSettings, workspace: Path) -> str:
    from agentrepl.cli.claude_summary import summarize

    return summarize(file, workspace).text


def _counts(file: ClaudeSettings, workspace: Path) -> str:
    from agentrepl.cli.claude_summary import summarize

    return summarize(file, workspace).counts
