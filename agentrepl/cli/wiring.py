"""This module builds the agent that flags and settings describe.

A screen shows before any of it is imported.
"""

import difflib
from collections.abc import Collection, Sequence

from agentrepl.agent.output_schema import OutputSchema
from agentrepl.agent.services import AgentSpec
from agentrepl.agent.session import LocalSession
from agentrepl.cli.gc_tuning import finish_loading
from agentrepl.cli.options import Options
from agentrepl.cli.project import Project
from agentrepl.core import events
from agentrepl.core.approval import Approver
from agentrepl.core.config.settings import Settings
from agentrepl.core.decision import Mode
from agentrepl.core.runtime.errors import UsageError
from agentrepl.model.provider import RemoteModel
from agentrepl.policy.audit import AuditLog
from agentrepl.policy.permissions import Permissions
from agentrepl.store.log import Log
from agentrepl.tools.mcp.declarations import ServerDeclaration, declared
from agentrepl.tools.mcp.server import make_servers
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.registry import (
    BUILT_IN_TOOLS,
    CODE_EXECUTION,
    SERVER_TOOLS,
    UNATTENDED_TOOLS,
    WEB_SEARCH,
)
from agentrepl.ui.source import SessionSource
from agentrepl.undo.retention import project_objects
from agentrepl.view.transcript.backlog import Backlog


class SpecSource(SessionSource):
    """Gives a front end one conversation with the agent of `spec`, which no other can replace."""

    def __init__(self, spec: AgentSpec, backlog: Backlog) -> None:
        super().__init__()
        self.model, self.mode, self.folder = spec.model.name, spec.mode, str(spec.workspace.root)
        self.backlog = backlog
        self._spec = spec

    async def load(self, approver: Approver) -> LocalSession:
        session = LocalSession(self._spec, approver)
        finish_loading()
        return session


def make_session(
    project: Project,
    log: Log,
    model: RemoteModel,
    mode: Mode,
    approver: Approver | None,
    options: Options,
    output_schema: OutputSchema | None = None,
    *,
    editors_servers: Sequence[ServerDeclaration] | None = None,
) -> LocalSession:
    """Build the agent for a log, as the flags ask.

    An editor gives its MCP servers, of which those in the settings keep their names. Its user
    cannot type an answer in mid-turn, so the model is not offered `ask_user`.
    """
    tools = options.tools
    settings, root = project.configuration.settings, project.workspace.root
    kept = _offered_tools(log)
    remote = server_tools(settings, project.permissions, model, tools, kept)
    servers = {
        each.name: each for each in (*(editors_servers or ()), *declared(project.configuration))
    }
    has_user = approver is not None and editors_servers is None
    spec = AgentSpec(
        model=model,
        workspace=project.workspace,
        tools=[*chosen_tools(tools, kept, has_user=has_user), *remote],
        mode=mode,
        system=options.system,
        appended_system=options.append_system or "",
        output_schema=output_schema,
        permissions=project.permissions,
        audit=AuditLog(),
        snapshots=project_objects(root),
        confirm_timeout_seconds=settings.permissions.confirm_timeout,
        preview=settings.permissions.preview,
        log=log,
        meets_neighbours=True,
        reads_instructions=True,
        reminds_of_loose_ends=settings.remind_loose_ends,
        servers=make_servers(list(servers.values()) if tools is None else [], root),
        hooks=project.configuration.hooks,
        variables=project.configuration.variables,
        hook_folders=project.configuration.hook_folders,
    )
    session = LocalSession(spec, approver)
    if options.effort and model.choice:  # it wins over the one that the log has
        model.choice.effort = options.effort
    return session


def make_acp_session(
    project: Project, log: Log, mode: Mode, approver: Approver | None, options: Options
) -> LocalSession:
    """Build the session in which `options.agent` answers, with `options.model` if there is one."""
    from agentrepl.agent.acp.profiles import find_profile
    from agentrepl.agent.acp.session import AcpSession, AgentsModel

    configuration, agent = project.configuration, options.agent or ""
    spec = AgentSpec(
        model=AgentsModel(
            find_profile(agent, configuration), options.model or "", options.effort or ""
        ),
        workspace=project.workspace,
        tools=(),
        mode=mode,
        permissions=project.permissions,
        audit=AuditLog(),
        snapshots=project_objects(project.workspace.root),
        confirm_timeout_seconds=configuration.settings.permissions.confirm_timeout,
        log=log,
        meets_neighbours=True,
        preview=configuration.settings.permissions.preview,
        # Claude runs the hooks of Claude Code's settings itself.
        hooks=configuration.settings.hooks if agent == "claude" else configuration.hooks,
        variables=configuration.variables,
        hook_folders=configuration.hook_folders,
    )
    return AcpSession(spec, approver)


def _offered_tools(log: Log) -> list[str] | None:
    """Return the names of the tools that the model was last offered, if it has been."""
    for event in reversed(log.past.control_events):
        if type(event) is events.ConversationStarted and event.parent_id is None:
            return [tool.get("name", "") for tool in event.tools]
    return None


def chosen_tools(
    names: str | None, kept: Collection[str] | None = None, *, has_user: bool = True
) -> Sequence[ToolSpec]:
    """Return the built-in tools to offer. Raises `UsageError` for an unknown name.

    `names` is what --tools says, and `kept` what a resumed conversation was offered.
    """
    if names is None and kept is not None:
        return [spec for spec in BUILT_IN_TOOLS if spec.name in kept]
    if names is None:
        return BUILT_IN_TOOLS if has_user else UNATTENDED_TOOLS
    known = [spec.name for spec in (*BUILT_IN_TOOLS, *SERVER_TOOLS)]
    wanted = names.replace(",", " ").split()
    for name in wanted:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, 1)
            advice = f"Did you mean {close[0]}? " if close else ""
            raise UsageError(
                f"--tools: no tool is named {name}. {advice}There are: {', '.join(known)}."
            )
    return [spec for spec in BUILT_IN_TOOLS if spec.name in wanted]


def server_tools(
    settings: Settings,
    permissions: Permissions,
    model: RemoteModel,
    named: str | None,
    kept: Collection[str] | None,
) -> list[ToolSpec]:
    """Return the tools that run at the API and are to be offered."""
    rules = permissions.rules

    def is_offered(name: str, setting: bool | None, by_default: bool) -> bool:
        if any(rule.is_for(name) for rule in (*rules.deny, *rules.ask)):
            return False  # no dialog could hold a call back
        if named is not None:
            return name in named.replace(",", " ").split()
        if setting is not None:
            return setting
        return by_default if kept is None else name in kept

    def own(at_top: bool | None, of_provider: bool | None) -> bool | None:
        return False if at_top is False else of_provider

    top, api = settings.api, model.provider.api
    options = (
        (WEB_SEARCH, own(top.web_search, api.web_search), model.provider.has_web_search),
        (CODE_EXECUTION, own(top.code_execution, api.code_execution), False),
    )
    return [spec for spec, setting, usual in options if is_offered(spec.name, setting, usual)]
