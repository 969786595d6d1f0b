"""`/mcp`: each MCP server's state and offers, connecting to one again, and signing in and out."""

import asyncio

from agentrepl.core.capabilities import McpCapability, McpError, McpServerInfo
from agentrepl.core.config.schema import suggest_choice
from agentrepl.core.humanize import plural
from agentrepl.core.session import Session
from agentrepl.ui.commands.table import Command, CommandError, Console, as_command_error
from agentrepl.ui.questions.question import REFUSE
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
            case ["reconnect" | "login" | "logout", name] if name not in servers:
                raise CommandError(
                    f"No MCP server is named {name}. {suggest_choice(name, servers)}"
                )
            case ["reconnect", name]:
                mcp.reconnect(name)
                console.flash(f"Connecting to {name}.")
                console.start(_tell_when_connected(mcp, name, console))
            case ["login", name]:
                console.flash(f"Signing in to {name}.")
                console.start(_sign_in(mcp, name, console))
            case ["logout", name]:
                console.start(_sign_out(mcp, name, console))
            case _:
                raise CommandError("Type /mcp, or /mcp and then reconnect, login or logout NAME.")

    return [Command("mcp", "MCP servers and their tools; add reconnect, login or logout NAME", run)]


async def _sign_in(mcp: McpCapability, name: str, console: Console) -> None:
    """Sign in, with a question open meanwhile that shows the address and can cancel."""
    url: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def until_cancelled() -> None:
        lines = "Go on in your browser. If none has opened, open this address:", await url
        await console.ask(f"Sign In to {name}", [Text("\n".join(lines))], {REFUSE: "cancel"})

    flow = asyncio.create_task(mcp.sign_in(name, url.set_result))
    tasks = flow, asyncio.create_task(until_cancelled())
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    if flow.cancelled():
        raise CommandError(f"Not signed in to {name}.")
    with as_command_error(McpError):
        flow.result()
    await _tell_when_connected(mcp, name, console)


async def _sign_out(mcp: McpCapability, name: str, console: Console) -> None:
    with as_command_error(McpError):
        await mcp.sign_out(name)
    console.flash(f"Signed out of {name}.")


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
        again *= not server.needs_sign_in
        blocks.append(Text(f"Last error: {server.error}{again}", "class:warning"))
    offers = [
        *server.tools,
        *(f"/{prompt.command} {prompt.hint}".rstrip() for prompt in server.prompts),
        *(f"@{server.name}:{resource.uri}" for resource in server.resources),
    ]
    if server.is_connected and offers:
        blocks.append(Text("\n".join(offers)))
    return blocks
