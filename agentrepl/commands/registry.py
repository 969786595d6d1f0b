"""The commands that a conversation with an agent has, in any layout."""

from agentrepl.agent.agent import Agent
from agentrepl.commands.console import Console
from agentrepl.commands.context import context_commands
from agentrepl.commands.conversations import conversation_commands
from agentrepl.commands.cost import cost_commands
from agentrepl.commands.jobs import job_commands
from agentrepl.commands.models import model_commands
from agentrepl.commands.permissions import permission_commands
from agentrepl.commands.reading import transcript_commands
from agentrepl.commands.rewind import rewind_commands
from agentrepl.commands.servers import server_commands
from agentrepl.commands.table import Command
from agentrepl.commands.undo import undo_commands

_FAMILIES = (
    permission_commands,
    model_commands,
    context_commands,
    cost_commands,
    job_commands,
    undo_commands,
    rewind_commands,
    conversation_commands,
    server_commands,
)


def agent_commands(agent: Agent, console: Console) -> list[Command]:
    own = [command for family in _FAMILIES for command in family(agent, console)]
    return [*own, *transcript_commands(console)]
