"""Talks to one server through the `mcp` package. Import this off the event loop."""

import asyncio
import base64
import json
import logging
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
from attrs import evolve
from jsonschema import Draft202012Validator, SchemaError  # type: ignore[import-untyped]
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from agentrepl import __version__
from agentrepl.core.blocks import tool_definition
from agentrepl.core.calls import Media, Progress, Result, ToolError
from agentrepl.core.config.settings import McpSettings
from agentrepl.core.json_data import Json
from agentrepl.core.text import clip, scrub, scrub_json
from agentrepl.tools.files.images import describe_image, prepare_image
from agentrepl.tools.mcp import stdio
from agentrepl.tools.mcp.declarations import ServerError, tool_names
from agentrepl.tools.mcp.stdio import StderrLog

_JOINTS = ("allOf", "anyOf", "oneOf")
_PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_MAX_QUOTED_CHARS = 4000
_DEEPEST = 4

_MAX_MODEL_CHARS, _MAX_USER_CHARS = 50_000, 1_000_000
_MAX_IMAGES = 5


def api_schema(schema: Json) -> Json:
    """Return a schema that the API accepts, with what cannot be kept told in words.

    The server checks the arguments in any case.
    """
    try:
        Draft202012Validator.check_schema(dict(schema))
    except (SchemaError, RecursionError):
        return {"type": "object", "description": _quoted(schema)}
    kept = {key: value for key, value in schema.items() if key not in (*_JOINTS, "$ref", "$schema")}
    if joined := {key: schema[key] for key in (*_JOINTS, "$ref") if key in schema}:
        properties, required = _gathered(schema, schema, 0)
        description = f"{schema.get('description', '')} {_quoted(joined)}".strip()
        kept |= {"properties": properties, "required": sorted(required), "description": description}
    if not all(map(_PROPERTY.fullmatch, kept.get("properties", {}))):
        return {"type": "object", "description": _quoted(schema)}
    return {**kept, "type": "object"}


def _quoted(schema: Json) -> str:
    return f"The arguments must fit this schema: {clip(json.dumps(schema), _MAX_QUOTED_CHARS)}"


def _gathered(schema: Any, root: Json, depth: int) -> tuple[dict[str, Any], set[str]]:
    """Collect the properties of every branch, and those that are required whichever is taken."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return {}, set()
    own, required = schema.get("properties", {}), set(schema.get("required", ()))
    shapes: dict[str, list[Any]] = {}
    groups = [(joint, schema.get(joint, ())) for joint in _JOINTS]
    for joint, branches in (*groups, ("allOf", [_target(schema.get("$ref", ""), root)])):
        parts = [_gathered(branch, root, depth + 1) for branch in branches]
        if needs := [needed for _, needed in parts]:
            required |= set.union(*needs) if joint == "allOf" else set.intersection(*needs)
        for name, shape in (item for properties, _ in parts for item in properties.items()):
            if shape not in shapes.setdefault(name, []):
                shapes[name].append(shape)
    merged = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in shapes.items()}
    return merged | own, required


def _target(reference: str, root: Json) -> Any:
    match reference.split("/"):
        case ["#", "$defs" | "definitions" as home, name]:
            return root.get(home, {}).get(name)
    return None


def to_result(answer: types.CallToolResult) -> Result:
    """Convert a server's answer into a bounded result. Images take time, so call it in a thread."""
    media: list[Media] = []
    parts = [_text(block, media) for block in answer.content]
    structured = answer.structured_content
    if structured is not None and not any(_says(part, structured) for part in parts):
        parts.append(json.dumps(structured, ensure_ascii=False))
    whole = "\n".join(filter(str.strip, parts))
    if answer.is_error:
        text = clip(whole or "The server reported an error, and gave no cause.", _MAX_MODEL_CHARS)
        return Result.failed(text, text.strip().splitlines()[0][:200])
    text = clip(whole, _MAX_MODEL_CHARS)
    output = None if text == whole else clip(whole, _MAX_USER_CHARS)
    return evolve(Result.succeeded(text, output=output), media=tuple(media))


def _text(block: types.ContentBlock, media: list[Media]) -> str:
    """Return a block as text. An image is added to `media`, and leaves a line in its place."""
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            return _image("The attachment", block.data, media)
        case types.ResourceLink():
            return f"[resource {block.name}: {block.uri}] {block.description or ''}".rstrip()
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[resource {resource.uri}]\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as binary):
            if (binary.mime_type or "").startswith("image/"):
                return _image(f"The resource {binary.uri}", binary.blob, media)
            return f"[resource {binary.uri}: {binary.mime_type or 'binary data'}, left out]"
    return f"[{block.type}, left out]"


def _image(name: str, data: str, media: list[Media]) -> str:
    if len(media) >= _MAX_IMAGES:
        return f"[image left out: a result carries {_MAX_IMAGES} at most]"
    try:
        image, facts = prepare_image(base64.b64decode(data))
    except ValueError:
        return "[image left out: not base64]"
    except ToolError as error:
        return f"[image left out: {error.result.error}]"
    media.append(image)
    return f"[{describe_image(name, facts)}]"


def _says(text: str, structured: object) -> bool:
    """Tell whether a text repeats the structured content, as servers are told to make it do."""
    if structured == {"result": text}:
        return True
    try:
        return structured in (value := json.loads(text), {"result": value})
    except (ValueError, RecursionError):
        return False


logging.getLogger("mcp").addHandler(logging.NullHandler())

_MAX_PAGES, _MAX_TOOLS = 200, 500
_MAX_DESCRIPTION_CHARS = _MAX_INSTRUCTION_CHARS = 4000


class McpConnection:
    """Lists and calls a server's tools while it is `opened`. Reconnecting takes a new one."""

    def __init__(self, settings: McpSettings, folder: Path, log_path: Path) -> None:
        self.end_cause = ""
        self._settings, self._folder, self._stderr_log = settings, folder, StderrLog(log_path)
        self._changed = asyncio.Event()
        self._http_status = 0  # of the last POST
        self._own_names: dict[str, str] = {}

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as cleanup:
            self._client = Client(
                await self._transport(cleanup),
                client_info=types.Implementation(name="agentrepl", version=__version__),
                message_handler=self._on_message,
                cache=None,
                validate_tool_results=False,  # the call has run, so its result is worth having
            )
            await cleanup.enter_async_context(self._client)
            subscription = asyncio.create_task(self._subscribe())
            try:
                yield
            finally:
                subscription.cancel()
                await asyncio.gather(subscription, return_exceptions=True)

    @property
    def instructions(self) -> str:
        return clip(scrub(self._client.instructions or "").strip(), _MAX_INSTRUCTION_CHARS)

    async def next_change(self) -> None:
        """Wait until the server's tools change. Raises `ServerError` when it has gone."""
        await self._changed.wait()
        self._changed.clear()
        if self.end_cause:
            raise ServerError(self.end_cause)

    async def definitions(self, prefix: str) -> tuple[Json, ...]:
        """List the server's tools as the model is offered them."""
        if self._client.server_capabilities.tools is None:
            return ()
        tools: dict[str, types.Tool] = {}
        cursor = None
        for _ in range(_MAX_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            if len(tools) > _MAX_TOOLS:
                raise ServerError(f"it has over {_MAX_TOOLS} tools")
            if not (cursor := page.next_cursor):
                break
        else:
            raise ServerError(f"its list of tools has over {_MAX_PAGES} pages")
        names = tool_names(prefix, tools)
        self._own_names = {ours: own for own, ours in names.items()}
        return await asyncio.to_thread(
            lambda: tuple(_definition(ours, tools[own]) for own, ours in names.items())
        )

    async def call(self, name: str, arguments: Json, show: Callable[[Progress], None]) -> Result:
        """Call a tool by our name for it. Cancelling tells the server. Raises `ServerError`."""

        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            show(Progress(progress, total, " ".join((message or "").split())[:60]))

        if name not in self._own_names:
            raise ServerError("it no longer has this tool")
        try:
            answer = await self._client.call_tool(
                self._own_names[name], scrub_json(arguments), progress_callback=progressed
            )
        except (MCPError, ValueError, RuntimeError) as error:
            cause = self.cause_of(error)
            if isinstance(error, ConnectionClosedError | SessionNotFoundError):
                self._end(cause)
            raise ServerError(cause) from error
        return await asyncio.to_thread(to_result, answer)

    def cause_of(self, error: BaseException) -> str:
        """Word why something failed, as a clause for the user."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self.end_cause or isinstance(error, ServerError):
            return self.end_cause or str(error)
        words = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        if self._http_status in (401, 403):
            return f"HTTP {self._http_status}: it wants a valid token in its headers"
        if self._http_status >= 400:
            return f"HTTP {self._http_status}: {words}"
        return f"it cannot be reached: {words}" if isinstance(error, httpx2.HTTPError) else words

    async def _transport(self, cleanup: AsyncExitStack) -> Any:
        url, headers = self._settings.url, self._settings.headers
        if not url:
            return stdio.transport(self._settings, self._folder, self._stderr_log, self._end)
        if not url.lower().startswith(("http://", "https://")):
            raise ServerError("its url should start with http:// or https://")
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):  # the library's error would quote it
                raise ServerError(f"the header {name} has a character that HTTP cannot carry")
        http = await asyncio.to_thread(  # it loads the certificates
            httpx2.AsyncClient,
            headers=dict(headers),
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [self._note_status]},
        )
        return streamable_http_client(
            url,
            http_client=await cleanup.enter_async_context(http),
            max_sse_event_size=stdio.LONGEST_MESSAGE_MB << 20,  # its own 1 MB fits no screenshot
        )

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._http_status = response.status_code

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed.set()

    async def _subscribe(self) -> None:
        """Ask to hear of changed tools, which the newer protocol tells only to those who ask."""
        tools = self._client.server_capabilities.tools
        is_modern = self._client.protocol_version in MODERN_PROTOCOL_VERSIONS
        if is_modern and tools and tools.list_changed:
            with suppress(MCPError, SubscriptionLost):
                async with self._client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._changed.set()

    def _end(self, cause: str) -> None:
        self.end_cause = self.end_cause or cause
        self._changed.set()


def _definition(name: str, tool: types.Tool) -> Json:
    description = clip(tool.description or tool.title or tool.name, _MAX_DESCRIPTION_CHARS)
    schema = api_schema(tool.input_schema)
    definition: Json = scrub_json(tool_definition(name, description, schema))
    return definition
