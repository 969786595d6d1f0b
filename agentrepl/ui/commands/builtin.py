"""The commands that a conversation with an agent has, in any layout."""

from collections.abc import Callable

from agentrepl.agent.instructions.commands import Recipe
from agentrepl.agent.instructions.library import Library, shadowing
from agentrepl.agent.session import LocalSession
from agentrepl.core.text import clean
from agentrepl.ui.commands.context import context_commands
from agentrepl.ui.commands.conversations import conversation_commands, export_command
from agentrepl.ui.commands.jobs import Watch, jobs_command
from agentrepl.ui.commands.mcp import mcp_command
from agentrepl.ui.commands.models import model_commands
from agentrepl.ui.commands.permissions import permission_commands
from agentrepl.ui.commands.table import Command, Commands, Console
from agentrepl.ui.commands.undo import rewind_command, undo_commands
from agentrepl.ui.commands.usage import cost_command, stats_command

_SHOWN_CHARACTERS = 160


def agent_commands(
    agent: LocalSession,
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


def offer_recipes(library: Library, commands: Commands, submit: Callable[[str], None]) -> None:
    """The prompt stays `/name arguments`; the agent attaches what that stands for."""
    offered: list[Command] = []

    def command(recipe: Recipe) -> Command:
        does = " ".join(clean(f"{recipe.hint} {recipe.description}").split())
        return Command(
            recipe.name,
            does if len(does) <= _SHOWN_CHARACTERS else f"{does[:_SHOWN_CHARACTERS]}...",
            lambda arguments: submit(f"/{recipe.name} {arguments}".rstrip()),
        )

    def refresh() -> None:
        built_in = [each for each in commands.table if each not in offered]
        taken = {each.name for each in built_in}
        offered.clear()
        for recipe in library.recipes.values():
            if recipe.is_for_user and recipe.name in taken:
                library.warn(shadowing(recipe))
            elif recipe.is_for_user:
                offered.append(command(recipe))
        commands.table[:] = [*built_in, *offered]

    library.on_load = refresh
    refresh()
