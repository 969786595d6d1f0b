"""What an agent is made from."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import field

from agentrepl.changes.objects import Objects
from agentrepl.config.settings import HookSettings
from agentrepl.model.protocol import Model
from agentrepl.policy.audit import AuditLog
from agentrepl.policy.decision import Mode
from agentrepl.policy.permissions import Permissions
from agentrepl.records import frozen
from agentrepl.servers.server import Server
from agentrepl.store.log import Log
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.workspace import Workspace


@frozen(kw_only=True)
class AgentSpec:
    model: Model
    workspace: Workspace
    tools: Sequence[ToolSpec]
    mode: Mode
    system: str | None = None  # in place of the system prompt
    log: Log | None = None  # to go on from and add to; the caller closes it
    can_switch: bool = False  # whoever opens the agent will open its `sequel`
    permissions: Permissions = field(factory=Permissions)
    confirm_timeout_seconds: float = 0
    audit: AuditLog | None = None
    snapshots: Objects | None = None  # with none, they last until the agent is closed
    reads_instructions: bool = False
    servers: Sequence[Server] = ()
    hooks: Mapping[str, HookSettings] = field(factory=dict)
    hook_folders: Mapping[str, Path] = field(factory=dict)  # any other runs in the workspace
