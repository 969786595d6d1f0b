"""`/mcp`: each MCP server's state, tools and last error, and connecting to one again."""

import shlex

from agentrepl.agent.session import LocalSession
from agentrepl.core.config.schema import advice
from agentrepl.core.humanize import plural
from agentrepl.tools.mcp.server import Server, State
from agentrepl.ui.commands.table import Command, CommandError, Console
from agentrepl.view.text.blocks import Block, Text

_NONE = "No MCP server is in use. Add [mcp.NAME] to your settings, or trust a .mcp.json."


def mcp_command(agent: LocalSession, console: Console) -> Command:
    def run(text: str) -> None:
        servers = {server.name: server for server in agent.servers}
        if not servers:
            raise CommandError(_NONE)
        match text.split(maxsplit=1):
            case []:
                console.show("MCP Servers", [b for each in servers.values() for b in _about(each)])
            case ["reconnect", name] if name in servers:
                servers[name].reconnect()
                console.say(f"Connecting to {name}.")
                console.start(_tell_when_connected(servers[name], console))
            case ["reconnect", name]:
                raise CommandError(f"No MCP server is named {name}. {advice(name, servers)}")
            case _:
                raise CommandError("Type /mcp, or /mcp reconnect NAME.")

    return Command("mcp", "MCP servers and their tools; add reconnect NAME", run)


async def _tell_when_connected(server: Server, console: Console) -> None:
    await server.wait(None)
    if server.state is State.CONNECTED:  # a failure has a notice of its own
        console.say(f"Connected to {server.name}: {plural(len(server.definitions), 'tool')}.")


def _about(server: Server) -> list[Block]:
    settings, is_connected = server.declared.settings, server.state is State.CONNECTED
    count = f", {plural(len(server.definitions), 'tool')}" * is_connected
    target = settings.url or (settings.command and shlex.join([settings.command, *settings.args]))
    lines = [target, f"from {server.declared.origin}"]
    if server.log_path.exists():
        lines.append(f"log: {server.log_path}")
    blocks: list[Block] = [
        Text(f"{server.name}: {server.state}{count}", "class:strong"),
        Text("\n".join(filter(None, lines)), "class:muted"),
    ]
    if server.error:
        again = f"\nTo try again: /mcp reconnect {server.name}" * (server.state is State.FAILED)
        blocks.append(Text(f"Last error: {server.error}{again}", "class:warning"))
    if is_connected and server.definitions:
        blocks.append(Text("\n".join(tool["name"] for tool in server.definitions)))
    return blocks
