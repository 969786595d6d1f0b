"""Talks to one server through the `mcp` package. Import this off the event loop."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError, types
from mcp.client.oauth import AuthorizationRequiredError, Challenge, OAuthError
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from agentrepl import __version__
from agentrepl.core.calls import Progress, Result
from agentrepl.core.capabilities import McpPrompt, McpResource
from agentrepl.core.json_data import Json
from agentrepl.core.runtime.child_process import StderrLog
from agentrepl.core.text import clip, scrub, scrub_json
from agentrepl.tools.mcp import conversion, oauth, stdio
from agentrepl.tools.mcp.call_questions import Ask
from agentrepl.tools.mcp.declarations import (
    ServerDeclaration,
    ServerError,
    SessionExpired,
    tool_names,
)
from agentrepl.tools.mcp.elicitation import elicit, offer_pages
from agentrepl.tools.mcp.remote import HttpTransport

logging.getLogger("mcp").addHandler(logging.NullHandler())

_MAX_PAGES, _MAX_LISTED = 200, 500
_MAX_INSTRUCTION_CHARS = 4000
# A newer program that starts more slowly than this refuses `initialize`, and is then asked again.
_DISCOVER_SECONDS = 2
_FIRST_ARGUMENT = re.compile(r'(?:"([^"]*)"(?!\S)|(\S+))\s*')
_SSE_SIGNS = (400, 404, 405)  # how a server with one HTTP transport answers the other
_LIST_CHANGES = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)


class McpConnection:
    """Lists and uses what a server offers while it is `opened`. Reconnecting takes a new one.

    `declared` has its variables expanded. One that `is_older` skips the newer protocol's greeting
    and transport. Every request raises `ServerError`, or `SessionExpired`.
    """

    def __init__(
        self,
        declared: ServerDeclaration,
        prefix: str,
        roots: Sequence[Path],
        log_path: Path,
        *,
        is_older: bool = False,
    ) -> None:
        self.end_cause = ""
        self.needs_sign_in = False
        self._declared, self._prefix, self._roots = declared, prefix, roots
        self._settings, self._log_path = declared.settings, log_path
        self._is_older = is_older or declared.is_sse
        self._http = HttpTransport(declared.settings, self._is_older, self._end)
        self._has_opened = False
        self._changed = asyncio.Event()
        self._own_names: dict[str, str] = {}
        self._asks: list[Ask | None] = []  # of the calls that are running
        self._challenge: Challenge | None = None

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Connect and greet the server, and disconnect when the block ends."""
        async with AsyncExitStack() as cleanup:
            settings, log = self._settings, StderrLog(self._log_path)
            self._client = Client(
                await self._http.open(cleanup)
                if settings.url
                else stdio.transport(settings, Path(self._declared.cwd), log, self._end),
                mode="legacy" if self._is_older else "auto",
                client_info=types.Implementation(name="agentrepl", version=__version__),
                message_handler=self._on_message,
                list_roots_callback=self._list_roots,
                elicitation_callback=self._elicit,
                middleware=[self._allow_for_quirks],
                cache=None,
                validate_tool_results=False,  # the call has run, so its result is worth having
            )
            await cleanup.enter_async_context(self._client)
            self._has_opened = True
            subscription = asyncio.create_task(self._subscribe())
            try:
                yield
            finally:
                subscription.cancel()
                await asyncio.gather(subscription, return_exceptions=True)

    def fallback(self) -> "McpConnection | None":
        """Return the connection to try after this one has failed, if the server may be older."""
        seems_older = self.has_wrong_transport if self._settings.url else self.end_cause
        if self._has_opened or self._is_older or not seems_older:
            return None
        return McpConnection(
            self._declared, self._prefix, self._roots, self._log_path, is_older=True
        )

    @property
    def has_wrong_transport(self) -> bool:
        return not self._has_opened and self._http.status in _SSE_SIGNS

    @property
    def instructions(self) -> str:
        return clip(scrub(self._client.instructions or "").strip(), _MAX_INSTRUCTION_CHARS)

    async def next_change(self) -> None:
        """Wait until one of the server's lists changes. Raises `ServerError` when it has gone."""
        await self._changed.wait()
        self._changed.clear()
        if self.end_cause:
            raise ServerError(self.end_cause)

    async def definitions(self) -> tuple[Json, ...]:
        """List the server's tools as the model is offered them."""
        tools = {each.name: each for each in await self._list("tools", self._client.list_tools)}
        if len(tools) > _MAX_LISTED:
            raise ServerError(f"it has over {_MAX_LISTED} tools")
        names = tool_names(self._prefix, tools)
        self._own_names = {ours: own for own, ours in names.items()}
        return await asyncio.to_thread(
            lambda: tuple(conversion.to_definition(ours, tools[own]) for own, ours in names.items())
        )

    async def prompts(self) -> tuple[McpPrompt, ...]:
        return tuple(
            McpPrompt(command, prompt.description or prompt.title or "", _hint(prompt))
            for command, prompt in (await self._prompts_by_command()).items()
        )

    async def resources(self) -> tuple[McpResource, ...]:
        """List the first of the resources that `@` can name. Others can be named all the same."""
        listed = await self._list("resources", self._client.list_resources)
        return tuple(
            McpResource(uri, " ".join((each.title or each.name).split())[:100])
            for each in listed[:_MAX_LISTED]
            if (uri := str(each.uri)).isprintable() and '"' not in uri
        )

    async def call(
        self, name: str, arguments: Json, show: Callable[[Progress], None], ask: Ask | None
    ) -> Result:
        """Call a tool by our name for it. Cancelling tells the server."""

        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            show(Progress(progress, total, " ".join((message or "").split())[:60]))

        if name not in self._own_names:
            raise ServerError("it no longer has this tool")
        self._asks.append(ask)
        try:
            with self._requesting():
                try:
                    answer = await self._client.call_tool(
                        self._own_names[name], scrub_json(arguments), progress_callback=progressed
                    )
                except MCPError as error:
                    match error.code, error.data:
                        case types.URL_ELICITATION_REQUIRED, {"elicitations": [_, *_] as pages}:
                            return await offer_pages(self._declared.name, list(pages), ask)
                    raise
        finally:
            self._asks.remove(ask)
        return await asyncio.to_thread(conversion.to_result, answer)

    async def get_prompt(self, command: str, typed: str) -> Result:
        if (prompt := (await self._prompts_by_command()).get(command)) is None:
            raise ServerError("it has no such prompt")
        arguments = _prompt_arguments(prompt, typed)
        with self._requesting():
            answer = await self._client.get_prompt(prompt.name, arguments)
        return await asyncio.to_thread(conversion.prompt_result, answer)

    async def read_resource(self, uri: str) -> Result:
        with self._requesting():
            answer = await self._client.read_resource(uri)
        return await asyncio.to_thread(conversion.resource_result, answer)

    async def sign_in(self, show_url: Callable[[str], None]) -> None:
        await oauth.sign_in(self._settings, self._challenge, show_url)

    async def sign_out(self) -> None:
        await oauth.sign_out(self._settings)

    def cause_of(self, error: BaseException) -> str:
        """Word why something failed, as a clause for the user."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self.end_cause or isinstance(error, ServerError):
            return self.end_cause or str(error)
        if isinstance(error, AuthorizationRequiredError):
            self.needs_sign_in, self._challenge = True, error.challenge
            return f"it needs you to sign in, with /mcp login {self._declared.name}"
        if isinstance(error, OAuthError):
            return oauth.describe(error)
        words = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        if (status := self._http.status) in (401, 403):
            return f"HTTP {status}: it wants a valid token in its headers"
        if status >= 400:  # the library's words would quote the url, which may hold a secret
            is_bare = isinstance(error, httpx2.HTTPStatusError)
            return f"HTTP {status}: {httpx2.codes.get_reason_phrase(status) if is_bare else words}"
        return f"it cannot be reached: {words}" if isinstance(error, httpx2.HTTPError) else words

    @contextmanager
    def _requesting(self) -> Iterator[None]:
        """Turn whatever a request raises into a `ServerError`."""
        if self._http.has_expired:
            raise SessionExpired("it has ended the session")
        try:
            yield
        except SessionNotFoundError as error:
            raise SessionExpired("it has forgotten the session") from error
        except (MCPError, OAuthError, ValueError, RuntimeError) as error:
            cause = self.cause_of(error)
            if isinstance(error, ConnectionClosedError) and not self._http.has_expired:
                self._end(cause)
            raise ServerError(cause) from error

    async def _list(self, kind: str, list_page: Callable[..., Awaitable[Any]]) -> list[Any]:
        """Gather the pages of tools, prompts or resources, until there are too many to use."""
        listed: list[Any] = []
        if getattr(self._client.server_capabilities, kind) is None:
            return listed
        cursor = None
        for _ in range(_MAX_PAGES):
            with self._requesting():
                page = await list_page(cursor=cursor)
            listed += getattr(page, kind)
            if not (cursor := page.next_cursor) or len(listed) > _MAX_LISTED:
                return listed
        raise ServerError(f"its list of {kind} has over {_MAX_PAGES} pages")

    async def _prompts_by_command(self) -> dict[str, types.Prompt]:
        listed = {
            each.name: each for each in await self._list("prompts", self._client.list_prompts)
        }
        return {ours: listed[own] for own, ours in tool_names(self._prefix, listed).items()}

    async def _allow_for_quirks(self, message: Any, call_next: Any) -> Any:
        """Give up soon on a greeting that a program ignores, and mend a faulty list of tools."""
        if message.method == "server/discover" and not self._settings.url:
            try:
                async with asyncio.timeout(_DISCOVER_SECONDS):
                    return await call_next(message)
            except TimeoutError:
                raise MCPError(types.METHOD_NOT_FOUND, "no answer") from None
        result = await call_next(message)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            return {**result, "tools": list(conversion.usable_tools(result["tools"]))}
        return result

    async def _list_roots(self, context: object) -> types.ListRootsResult:
        roots = [{"uri": path.as_uri(), "name": scrub(path.name)} for path in self._roots]
        return types.ListRootsResult.model_validate({"roots": roots})

    async def _elicit(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult:
        return await elicit(self._declared.name, params, self._asks[-1] if self._asks else None)

    async def _on_message(self, message: object) -> None:
        if isinstance(message, _LIST_CHANGES):
            self._changed.set()

    async def _subscribe(self) -> None:
        """Ask to hear of changed lists, which the newer protocol tells only to those who ask."""
        has = self._client.server_capabilities
        tools, prompts, resources = (
            bool(each and each.list_changed) for each in (has.tools, has.prompts, has.resources)
        )
        is_modern = self._client.protocol_version in MODERN_PROTOCOL_VERSIONS
        if is_modern and (tools or prompts or resources):
            with suppress(MCPError, OAuthError, SubscriptionLost):
                async with self._client.listen(
                    tools_list_changed=tools,
                    prompts_list_changed=prompts,
                    resources_list_changed=resources,
                ) as changes:
                    async for _ in changes:
                        self._changed.set()

    def _end(self, cause: str) -> None:
        self.end_cause = self.end_cause or cause
        self._changed.set()


def _hint(prompt: types.Prompt) -> str:
    given = prompt.arguments or ()
    return " ".join(
        each.name.upper() if each.required else f"[{each.name.upper()}]" for each in given
    )


def _prompt_arguments(prompt: types.Prompt, typed: str) -> dict[str, str]:
    """Give a prompt's arguments a word or a quoted text each, and the last one all that is left."""
    wanted = prompt.arguments or []
    values: list[str] = []
    rest = typed.strip()
    while len(values) < len(wanted) and (first := _FIRST_ARGUMENT.match(rest)):
        is_last = len(values) == len(wanted) - 1
        values.append(rest if is_last and first.end() < len(rest) else first[1] or first[2] or "")
        rest = rest[first.end() :]
    if any(each.required for each in wanted[len(values) :]):
        raise ServerError(f"it takes {_hint(prompt)}")
    return {each.name: value for each, value in zip(wanted, values, strict=False)}
