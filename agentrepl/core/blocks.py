"""Defines the typed blocks that messages are made of, and the reasons for a response to stop.

A block wraps its JSON as the log stores it. That shape is a released format, and a provider may
need it back verbatim, so `data` keeps every key, known or not, in its order. Only this module, the
log's readers and a provider's adapter look inside it. The same goes for a tool's definition.
"""

import json
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, ClassVar, Self

from agentrepl.core.calls import Call, Facts, Media, Result, Source, Status
from agentrepl.core.json_data import Json, nests_deeper

CALL_MCP_TOOL = "call_mcp_tool"  # stands for the MCP tool that its arguments name


class StopReason(StrEnum):
    """Says why a response ended, with the values that the log stores.

    A server may give a reason that is not here, so fields hold a plain string. Compare with `==`.
    """

    END_TURN = "end_turn"
    STOP_SEQUENCE = "stop_sequence"
    TOOL_USE = "tool_use"
    OUTPUT_LIMIT = "max_tokens"
    WINDOW_FULL = "model_context_window_exceeded"
    PAUSED = "pause_turn"  # the server stopped in the middle of its own calls
    REFUSAL = "refusal"  # the response is kept for its cost alone
    SCHEMA_FAILED = "schema_enforcement_failed"
    # No server gives these.
    INTERRUPTED = "interrupted"  # by the user
    UNUSED_SUMMARY = "unused_summary"  # the response is kept for its cost alone
    # A piece of another agent's turn, and no request. Its usage is the size of the context.
    RELAYED = "relayed"


class ContentBlock:
    """Holds one part of a message. It is never changed: each `with_` method returns a copy."""

    __slots__ = ("data",)
    required: ClassVar[tuple[tuple[str, type], ...]] = ()  # of a stored block

    def __init__(self, data: Json) -> None:
        self.data = data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.data == other.data

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.data!r})"

    @property
    def label(self) -> str:
        """Return the block's kind in words, such as "web search tool result"."""
        return _string(self.data, "type").replace("_", " ")

    @property
    def answered_id(self) -> str:
        """Return the id of the call that this block answers, or "" if it answers none."""
        return _string(self.data, "tool_use_id")

    @property
    def signature(self) -> str:
        """Return the provider's proof that it wrote this block, or "" if it gave none."""
        return self.data.get("signature") or ""

    def with_signature(self, signature: str) -> Self:
        return self._with(signature=signature)

    def with_citation(self, citation: Json) -> Self:
        return self._with(citations=[*(self.data.get("citations") or ()), citation])

    def _with(self, **fields: object) -> Self:
        return type(self)({**self.data, **fields})


class TextBlock(ContentBlock):
    __slots__ = ()
    required = (("text", str),)

    @classmethod
    def of(cls, text: str) -> Self:
        return cls({"type": "text", "text": text})

    @property
    def text(self) -> str:
        return self.data.get("text") or ""

    @property
    def may_cite(self) -> bool:
        """Return whether the block has a place for citations, even an empty one."""
        return "citations" in self.data

    def continues(self, before: ContentBlock) -> bool:
        """Return whether both are one answer, which was cut where a citation starts or ends."""
        return isinstance(before, TextBlock) and (
            before.data.get("citations") is not None or self.data.get("citations") is not None
        )

    def with_text(self, text: str) -> Self:
        return self._with(text=text)

    def without_citations(self) -> Self:
        return self._with(citations=[]) if self.data.get("citations") else self


class UserOutputBlock(TextBlock):
    """Holds the text that tells the model of a command which the user ran."""

    __slots__ = ("_call_id",)

    def __init__(self, call_id: str, text: str) -> None:
        super().__init__({"type": "text", "text": text})
        self._call_id = call_id

    @property
    def answered_id(self) -> str:
        return self._call_id

    def with_text(self, text: str) -> Self:
        return type(self)(self._call_id, text)


class ThinkingBlock(ContentBlock):
    """Holds the model's reasoning, or a summary of it."""

    __slots__ = ()
    required: ClassVar[tuple[tuple[str, type], ...]] = (("thinking", str),)

    @classmethod
    def of(cls, text: str) -> Self:
        return cls({"type": "thinking", "thinking": text})

    @property
    def text(self) -> str:
        return self.data.get("thinking") or ""

    def with_text(self, text: str) -> Self:
        return self._with(thinking=text)


class RedactedThinkingBlock(ContentBlock):
    """Holds reasoning that only its provider can read."""

    __slots__ = ()


class CallBlock(ContentBlock):
    """Holds a call of a tool, wherever that tool runs."""

    __slots__ = ()
    required = (("id", str), ("name", str), ("input", dict))

    @property
    def id(self) -> str:
        return self.data.get("id") or ""

    @property
    def name(self) -> str:
        return self.data.get("name") or ""

    @property
    def arguments(self) -> Json:
        return self.data.get("input") or {}

    @property
    def call(self) -> Call:
        """Return the call that is meant: for `CALL_MCP_TOOL`, that of the tool which it names."""
        data = self.data
        if data["name"] == CALL_MCP_TOOL and (named := _named_call(data["id"], data["input"])):
            return named
        return Call(data["id"], data["name"], data["input"])

    def with_id(self, call_id: str) -> Self:
        return self._with(id=call_id)

    def with_arguments(self, arguments: Json) -> Self:
        return self._with(input=arguments)


class ToolUseBlock(CallBlock):
    """Holds a call that is ours to run and answer."""

    __slots__ = ()

    @classmethod
    def of(cls, call_id: str, name: str, arguments: Json) -> Self:
        return cls({"type": "tool_use", "id": call_id, "name": name, "input": arguments})


class ServerToolUseBlock(CallBlock):
    """Holds a call that the provider runs itself, such as a web search."""

    __slots__ = ()


class ServerResultBlock(ContentBlock):
    """Holds the provider's answer to a `ServerToolUseBlock`."""

    __slots__ = ()

    @property
    def result(self) -> Result:
        content = self.data.get("content")
        if isinstance(content, list):
            sources = _sources(content)
            text = "\n".join(f"{source.title} {source.url}".strip() for source in sources)
            return Result.succeeded(text, Facts(count=len(sources), sources=sources))
        if not isinstance(content, dict):
            return Result.succeeded("")
        if code := _string(content, "error_code").replace("_", " "):
            return Result.failed(_string(content, "error_message") or code, code)
        if isinstance(exit_code := content.get("return_code"), int):
            is_hidden = "encrypted_stdout" in content
            printed = "(the output is encrypted)" if is_hidden else _string(content, "stdout")
            text = "\n".join(filter(None, [printed.rstrip("\n"), _string(content, "stderr")]))
            status = Status.FAILED if exit_code else Status.SUCCEEDED
            return Result(status, text, Facts(exit_code=exit_code))
        return Result.succeeded(_string(content, "content"))


class OpaqueBlock(ContentBlock):
    """Holds a block of a kind that this version does not know. It is stored and sent back."""

    __slots__ = ()


class MediaBlock(ContentBlock):
    """Holds an image or a PDF. It keeps its `Media`, as the JSON has no count of pages."""

    __slots__ = ("media",)

    def __init__(self, media: Media) -> None:
        source = {"type": "base64", "media_type": media.media_type, "data": media.data}
        super().__init__({"type": "image" if media.is_image else "document", "source": source})
        self.media = media


class ToolResultBlock(ContentBlock):
    """Holds our answer to a `ToolUseBlock`: a string, or `parts` if there is media in it."""

    __slots__ = ("is_error", "parts")

    def __init__(
        self, call_id: str, content: str | Iterable[ContentBlock], *, is_error: bool = False
    ) -> None:
        self.is_error = is_error
        self.parts: tuple[ContentBlock, ...] = ()
        held: object = content
        if not isinstance(content, str):
            self.parts = tuple(content)
            held = [part.data for part in self.parts]
        self.data = {
            "type": "tool_result",
            "tool_use_id": call_id,
            "content": held,
            "is_error": is_error,
        }

    @property
    def text(self) -> str:
        if isinstance(content := self.data["content"], str):
            return content
        return "\n".join(part.text for part in self.parts if isinstance(part, TextBlock))

    def with_content(self, content: str | Iterable[ContentBlock]) -> "ToolResultBlock":
        return ToolResultBlock(self.answered_id, content, is_error=self.is_error)


_RESPONSE_BLOCKS: dict[str, type[ContentBlock]] = {
    "text": TextBlock,
    "thinking": ThinkingBlock,
    "redacted_thinking": RedactedThinkingBlock,
    "tool_use": ToolUseBlock,
    "server_tool_use": ServerToolUseBlock,
}
_THINKING_BLOCKS = ThinkingBlock, RedactedThinkingBlock


def parse_block(data: Any, *, is_whole: bool = True) -> ContentBlock:
    """Wrap a response's block in its class, or raise `TypeError` if it has the wrong shape.

    A block that has only begun to stream is not whole, and may lack the fields still to come.
    """
    if not isinstance(data, dict) or not isinstance(name := data.get("type"), str):
        raise TypeError("a block has no type")
    if "tool_use_id" in data and not isinstance(data["tool_use_id"], str):
        raise TypeError("a result's id is not text")
    kind = _RESPONSE_BLOCKS.get(name)
    if kind is None:
        return ServerResultBlock(data) if name.endswith("_tool_result") else OpaqueBlock(data)
    if is_whole:
        for key, shape in kind.required:
            if not isinstance(data.get(key), shape):
                raise TypeError(f"a {name} block has no {key}")
    return kind(data)


def is_thinking(block: ContentBlock) -> bool:
    return type(block) in _THINKING_BLOCKS


def cited_sources(blocks: Iterable[ContentBlock]) -> tuple[Source, ...]:
    """Return the pages that the blocks cite, each once."""
    lists = (each for block in blocks if isinstance(each := block.data.get("citations"), list))
    return _sources(citation for citations in lists for citation in citations)


# The definitions of the tools that a provider runs, as `ConversationStarted` stores them.
WEB_SEARCH_DEFINITION: Json = {
    "type": "web_search_20260318",
    "name": "web_search",
    "max_uses": 10,
    # Without this it would search from inside code execution, which is the user's to turn on.
    "allowed_callers": ["direct"],
}
CODE_EXECUTION_DEFINITION: Json = {"type": "code_execution_20260521", "name": "code_execution"}


def tool_definition(name: str, description: str, schema: Json) -> Json:
    """Return a tool's definition in the shape that `ConversationStarted` stores."""
    return {"name": name, "description": description, "input_schema": schema}


def schema_of(definition: Json) -> Json | None:
    """Return the schema of a tool's arguments, or None for a tool that the provider runs."""
    return definition.get("input_schema")


def _named_call(call_id: str, given: Json) -> Call | None:
    """Return the call of an MCP tool that some arguments describe, or None if they do not."""
    name, arguments = _string(given, "name"), given.get("arguments") or {}
    if isinstance(arguments, str):  # some models write an object with no fixed keys as text
        try:
            arguments = json.loads(arguments)
            json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            return None
    is_whole = isinstance(arguments, dict) and given.keys() <= {"name", "arguments"}
    if not (is_whole and name.startswith("mcp__")) or nests_deeper(arguments, 100):
        return None
    return Call(call_id, name, arguments)


def _sources(entries: Iterable[object]) -> tuple[Source, ...]:
    pages = (each for each in entries if isinstance(each, dict) and _string(each, "url"))
    return tuple({p["url"]: Source(p["url"], _string(p, "title")) for p in pages}.values())


def _string(fields: Json, name: str) -> str:
    return value if isinstance(value := fields.get(name), str) else ""
