"""Gathers the commands that a session's capabilities allow, for any layout."""

from collections.abc import Callable

from agentrepl.core.capabilities import CommandCapability, CustomCommand
from agentrepl.core.session import Session
from agentrepl.core.text import clean
from agentrepl.ui.commands.context import context_commands
from agentrepl.ui.commands.conversations import conversation_commands, export_command
from agentrepl.ui.commands.jobs import Watch, job_commands
from agentrepl.ui.commands.mcp import mcp_commands
from agentrepl.ui.commands.merge import Merge, merge_command
from agentrepl.ui.commands.models import model_commands
from agentrepl.ui.commands.permissions import permission_commands
from agentrepl.ui.commands.table import Command, Commands, Console
from agentrepl.ui.commands.tabs import tab_commands
from agentrepl.ui.commands.undo import undo_commands
from agentrepl.ui.commands.usage import cost_commands, stats_command
from agentrepl.ui.source import TabHost

_SHOWN_CHARACTERS = 160


def session_commands(
    session: Session,
    console: Console,
    *,
    tabs: TabHost | None = None,
    watch: Watch | None = None,
    review: Callable[[], None] | None = None,
    review_merge: Callable[[Merge], None] | None = None,
    show_context: Callable[[], None] | None = None,
) -> list[Command]:
    """Return the built-in commands that the session supports, in the order of the help.

    A layout with panes has its own way to `watch` a job, `review` changes or a merge, and
    `show_context`.
    """
    return [
        *permission_commands(session, console),
        *model_commands(session, console),
        *context_commands(session, console, show_context),
        *cost_commands(session, console),
        *job_commands(session, console, watch),
        *undo_commands(session, console, review),
        *conversation_commands(session, console),
        *tab_commands(session, console, tabs),
        merge_command(session, console, review_merge),
        *mcp_commands(session, console),
        stats_command(console),
        export_command(console, session.info.workspace),
    ]


def offer_custom_commands(
    custom: CommandCapability,
    commands: Commands,
    submit: Callable[[str], None],
    on_change: Callable[[], None] = lambda: None,
) -> None:
    """Keep the session's custom commands in the table. Add every built-in command first.

    The prompt stays `/name arguments`; the agent attaches what that stands for.
    """
    offered: list[Command] = []

    def command(entry: CustomCommand) -> Command:
        does = " ".join(clean(f"{entry.hint} {entry.description}").split())
        return Command(
            entry.name,
            does if len(does) <= _SHOWN_CHARACTERS else f"{does[:_SHOWN_CHARACTERS]}...",
            lambda arguments: submit(f"/{entry.name} {arguments}".rstrip()),
            alias=entry.alias,
        )

    def refresh() -> None:
        names = {entry.name for entry in custom.entries() if entry.is_for_user}
        built_in = [each for each in commands.table if each not in offered]
        built_in = [each for each in built_in if not (each.gives_way and each.name in names)]
        taken = {each.name for each in built_in}
        offered.clear()
        for entry in custom.entries():
            if entry.is_for_user and entry.name in taken:
                custom.warn_shadowed(entry.name)
            elif entry.is_for_user:
                offered.append(command(entry))
        commands.table[:] = [*built_in, *offered]
        on_change()

    custom.watch(refresh)
    refresh()
