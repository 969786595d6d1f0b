"""`/mcp`: each MCP server's state, tools and last error, and connecting to one again."""

from agentrepl.core.capabilities import McpCapability, McpServerInfo
from agentrepl.core.config.schema import suggest_choice
from agentrepl.core.humanize import plural
from agentrepl.core.session import Session
from agentrepl.ui.commands.table import Command, CommandError, Console
from agentrepl.view.text.blocks import Block, Text

_NONE = "No MCP server is in use. Add [mcp.NAME] to your settings, or trust a .mcp.json."


def mcp_commands(session: Session, console: Console) -> list[Command]:
    if (mcp := session.mcp) is None:
        return []

    def run(text: str) -> None:
        servers = {server.name: server for server in mcp.servers()}
        if not servers:
            raise CommandError(_NONE)
        match text.split(maxsplit=1):
            case []:
                console.open_page(
                    "MCP Servers", [b for each in servers.values() for b in _about(each)]
                )
            case ["reconnect", name] if name in servers:
                mcp.reconnect(name)
                console.flash(f"Connecting to {name}.")
                console.start(_tell_when_connected(mcp, name, console))
            case ["reconnect", name]:
                raise CommandError(
                    f"No MCP server is named {name}. {suggest_choice(name, servers)}"
                )
            case _:
                raise CommandError("Type /mcp, or /mcp reconnect NAME.")

    return [Command("mcp", "MCP servers and their tools; add reconnect NAME", run)]


async def _tell_when_connected(mcp: McpCapability, name: str, console: Console) -> None:
    server = await mcp.wait(name)
    if server.is_connected:  # a failure has a notice of its own
        console.flash(f"Connected to {server.name}: {plural(len(server.tools), 'tool')}.")


def _about(server: McpServerInfo) -> list[Block]:
    count = f", {plural(len(server.tools), 'tool')}" * server.is_connected
    lines = [server.target, f"from {server.origin}"]
    if server.log_path.exists():
        lines.append(f"log: {server.log_path}")
    blocks: list[Block] = [
        Text(f"{server.name}: {server.state}{count}", "class:strong"),
        Text("\n".join(filter(None, lines)), "class:muted"),
    ]
    if server.error:
        again = f"\nTo try again: /mcp reconnect {server.name}" * server.has_failed
        blocks.append(Text(f"Last error: {server.error}{again}", "class:warning"))
    if server.is_connected and server.tools:
        blocks.append(Text("\n".join(server.tools)))
    return blocks
