"""Fetches what a prompt names of MCP servers: `/mcp__server__prompt`, and `@server:uri`."""

from collections.abc import Awaitable, Callable, Sequence

from agentrepl.core.events import Attachment, Event, Level, Noticed
from agentrepl.model.protocol import ModelError
from agentrepl.tools.mcp.declarations import ServerError
from agentrepl.tools.mcp.server import Server

_MAX_RESOURCES = 4  # each may have 50,000 characters
_PUNCTUATION = ".,;:!?)]}'`"


class McpAttachments:
    """Turns servers' prompts and resources into attachments. `start` starts the servers."""

    def __init__(self, servers: Sequence[Server], start: Callable[[], Awaitable[None]]) -> None:
        self._servers = servers
        self._start = start

    def is_command(self, prompt: str) -> bool:
        return self._server_of_command(prompt) is not None

    async def prompt(self, prompt: str) -> tuple[Attachment, ...]:
        """Return the text that a server's command stands for, or nothing for any other prompt.

        Raises `ModelError`, which ends the turn and hands the prompt back unsent.
        """
        if (server := self._server_of_command(prompt)) is None:
            return ()
        command, *typed = prompt.split(maxsplit=1)
        await self._start()
        try:
            result = await server.get_prompt(command[1:], "".join(typed))
        except ServerError as error:
            cause = f"The MCP server {server.name} did not give {command}: {error}"
            raise ModelError(cause, "/mcp lists its prompts.") from None
        return (Attachment(f"the instructions of {command}", result.text, result.media),)

    async def resources(
        self, names: Sequence[str]
    ) -> tuple[list[Attachment], list[Event], list[str]]:
        """Read the resources among the names after `@`.

        Return their attachments, a notice for each that was left out, and the other names.
        """
        attached: list[Attachment] = []
        notices: list[Event] = []
        others: list[str] = []
        for name in names:
            server_name, _, uri = name.partition(":")
            server = next((each for each in self._servers if each.name == server_name), None)
            if server is None or ":" not in uri:  # `@notes:12` is a line of a file
                others.append(name)
                continue
            if all(uri != resource.uri for resource in server.resources):
                uri = uri.rstrip(_PUNCTUATION)
            label = f"{server.name}:{uri}"
            try:
                if len(attached) == _MAX_RESOURCES:
                    raise ServerError(f"a prompt takes {_MAX_RESOURCES} resources at most")
                await self._start()
                result = await server.read_resource(uri)
                attached.append(Attachment(label, result.text, result.media))
            except ServerError as error:
                notices.append(Noticed(f"Not attached: {label}: {error}.", Level.WARNING))
        return attached, notices, others

    def _server_of_command(self, prompt: str) -> Server | None:
        return next((each for each in self._servers if prompt.startswith(f"/{each.prefix}")), None)
