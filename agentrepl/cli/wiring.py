"""The agent that flags and settings describe. A screen shows before any of this is imported."""

import difflib
from collections.abc import Collection, Sequence

from agentrepl.agent.services import AgentSpec
from agentrepl.agent.session import LocalSession
from agentrepl.cli import stored
from agentrepl.cli.options import Opened
from agentrepl.core.approval import Approver
from agentrepl.core.config.settings import Settings
from agentrepl.core.events import Emit
from agentrepl.core.runtime.errors import UsageError
from agentrepl.model.providers.claude.client import ClaudeModel
from agentrepl.policy.audit import AuditLog
from agentrepl.policy.permissions import Permissions
from agentrepl.tools.mcp.declarations import declared
from agentrepl.tools.mcp.server import make_servers
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.registry import BUILT_IN, CODE_EXECUTION, SERVER_TOOLS, WEB_SEARCH
from agentrepl.undo.retention import project_objects


def make_agent(opened: Opened, approver: Approver | None, emit: Emit) -> LocalSession:
    options, project, log = opened.options, opened.project, opened.log
    settings, root = project.configuration.settings, project.workspace.root
    kept = stored.tool_names(log)
    remote = server_tools(settings, project.permissions, opened.model, options.tools, kept)
    spec = AgentSpec(
        model=opened.model,
        workspace=project.workspace,
        tools=[*chosen_tools(options.tools, kept), *remote],
        mode=opened.mode,
        system=options.system,
        permissions=project.permissions,
        audit=AuditLog(),
        snapshots=project_objects(root),
        confirm_timeout_seconds=settings.permissions.confirm_timeout,
        log=log,
        can_switch=opened.can_switch,
        reads_instructions=True,
        servers=make_servers(
            declared(project.configuration) if options.tools is None else [], root
        ),
        hooks=settings.hooks,
        hook_folders=project.configuration.hook_folders,
    )
    agent = opened.agent = LocalSession(spec, approver, emit)
    agent.mentions.take_literally(opened.piped)
    return agent


def chosen_tools(names: str | None, kept: Collection[str] | None = None) -> Sequence[ToolSpec]:
    """`names` is what --tools says, and `kept` what a resumed conversation was offered."""
    if names is None:
        return [spec for spec in BUILT_IN if kept is None or spec.name in kept]
    known = [spec.name for spec in (*BUILT_IN, *SERVER_TOOLS)]
    wanted = names.replace(",", " ").split()
    for name in wanted:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, 1)
            advice = f"Did you mean {close[0]}? " if close else ""
            raise UsageError(
                f"--tools: no tool is named {name}. {advice}There are: {', '.join(known)}."
            )
    return [spec for spec in BUILT_IN if spec.name in wanted]


def server_tools(
    settings: Settings,
    permissions: Permissions,
    model: ClaudeModel,
    named: str | None,
    kept: Collection[str] | None,
) -> list[ToolSpec]:
    rules = permissions.rules

    def is_offered(name: str, setting: bool | None, by_default: bool) -> bool:
        if any(rule.is_for(name) for rule in (*rules.deny, *rules.ask)):
            return False  # no dialog could hold a call back
        if named is not None:
            return name in named.replace(",", " ").split()
        if setting is not None:
            return setting
        return by_default if kept is None else name in kept

    options = (
        (WEB_SEARCH, settings.api.web_search, model.is_at_anthropic),
        (CODE_EXECUTION, settings.api.code_execution, False),
    )
    return [spec for spec, setting, usual in options if is_offered(spec.name, setting, usual)]
