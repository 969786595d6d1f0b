"""The commands that a conversation with an agent has, in any layout."""

from collections.abc import Callable

from agentrepl.agent.agent import Agent
from agentrepl.commands.console import Console
from agentrepl.commands.context import context_commands
from agentrepl.commands.conversations import conversation_commands
from agentrepl.commands.cost import cost_command
from agentrepl.commands.export import export_command
from agentrepl.commands.jobs import Watch, jobs_command
from agentrepl.commands.models import model_commands
from agentrepl.commands.permissions import permission_commands
from agentrepl.commands.rewind import rewind_command
from agentrepl.commands.servers import mcp_command
from agentrepl.commands.stats import stats_command
from agentrepl.commands.table import Command
from agentrepl.commands.undo import undo_commands


def agent_commands(
    agent: Agent,
    console: Console,
    *,
    watch: Watch | None = None,
    review: Callable[[], None] | None = None,
) -> list[Command]:
    """A layout with panes has its own way to `watch` a job and to `review` the changes."""
    return [
        *permission_commands(agent, console),
        *model_commands(agent, console),
        *context_commands(agent, console),
        cost_command(agent, console),
        jobs_command(agent, console, watch),
        *undo_commands(agent, console, review),
        rewind_command(agent, console),
        *conversation_commands(agent, console),
        mcp_command(agent, console),
        stats_command(console),
        export_command(console),
    ]
