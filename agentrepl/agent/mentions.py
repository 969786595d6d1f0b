"""`@file`, `@file:10-20` and `@folder/` in a prompt, and what they attach to it."""

import asyncio
import os
import re
from collections.abc import Sequence
from pathlib import Path

from agentrepl.agent.conversation import Conversation
from agentrepl.agent.user_calls import look
from agentrepl.calls import Json, Result, Status
from agentrepl.events import Attachment, Event, Level, Noticed, PromptSent
from agentrepl.model.scrub import scrub
from agentrepl.records import frozen
from agentrepl.tools.paths import display
from agentrepl.tools.protocol import ToolError

MAX_ATTACHMENTS = 20
MAX_CHARACTERS = 240_000

_MENTION = re.compile(r'(?<![^\s(\[])@(?:"([^"\n]{1,1024})"(:[\d-]+)?|([^\s"]{1,1024}))')
_RANGE = re.compile(r"(.+):(\d{1,9})(?:-(\d{1,9}))?")
_PUNCTUATION = ".,;:!?)]}'`"


@frozen
class _Named:
    path: Path
    is_folder: bool
    lines: tuple[int, int] | None
    is_forbidden: bool


class Mentions:
    def __init__(self, conversation: Conversation) -> None:
        self.workspace = conversation.setup.workspace
        self._conversation = conversation
        self._literals: set[str] = set()

    def take_literally(self, text: str) -> None:
        """Wherever a prompt holds this, it is data, such as piped input, and attaches nothing."""
        if _MENTION.search(text):
            self._literals.add(scrub(text))

    def names_in(self, prompt: str) -> list[str]:
        """What may turn out to be paths."""
        if "@" not in prompt:
            return []
        for literal in sorted(self._literals, key=len, reverse=True):
            prompt = prompt.replace(literal, " ")
        return list(dict.fromkeys("".join(parts) for parts in _MENTION.findall(prompt)))

    async def attach(self, prompt: str, others: Sequence[Attachment]) -> list[Event]:
        """The prompt with its attachments, and then a notice for each that had to be left out."""
        attached: list[Attachment] = []
        notices: list[Event] = []
        for named in await asyncio.to_thread(self._find_all, self.names_in(prompt)):
            name = display(self.workspace, named.path) + "/" * named.is_folder
            size = sum(len(each.text) for each in attached)
            if len(attached) == MAX_ATTACHMENTS or size >= MAX_CHARACTERS:
                text = f"Not attached, as the prompt is full: {name} and any after it."
                notices.append(Noticed(text, Level.WARNING))
                break
            result = await self._read(named)
            if result.status is Status.SUCCEEDED:
                attached.append(Attachment(name + _extent(result), result.text, result.media))
            else:
                notices.append(Noticed(f"Not attached: {name}: {result.error}.", Level.WARNING))
        return [PromptSent(prompt, (*others, *attached)), *notices]

    def _find_all(self, names: list[str]) -> list[_Named]:
        return list(dict.fromkeys(filter(None, map(self._find, names))))

    def _find(self, name: str) -> _Named | None:
        bare = name.rstrip(_PUNCTUATION)
        readings: list[tuple[str, tuple[int, int] | None]] = [(name, None), (bare, None)]
        if ranged := _RANGE.fullmatch(bare):
            ends = max(1, int(ranged[2])), max(1, int(ranged[3] or ranged[2]))
            readings.append((ranged[1], (min(ends), max(ends))))
        for text, lines in readings:
            if text and "\0" not in text and os.path.exists(path := self.workspace.resolve(text)):
                is_forbidden = self._conversation.setup.policy.forbids_reading(path)
                return _Named(path, os.path.isdir(path), lines, is_forbidden)
        return None

    async def _read(self, named: _Named) -> Result:
        if named.is_forbidden:
            return Result.failed("", "a rule covers it, or it may hold secrets")
        arguments: Json = {"path" if named.is_folder else "file_path": str(named.path)}
        if named.lines and not named.is_folder:
            first, last = named.lines
            arguments = {**arguments, "offset": first, "limit": last - first + 1}
        try:
            tool = "list_dir" if named.is_folder else "read"
            return await look(self._conversation, tool, arguments)
        except ToolError as error:
            return error.result


def _extent(result: Result) -> str:
    facts = result.facts
    if facts.count is not None:
        return f" ({facts.count:,} {'entry' if facts.count == 1 else 'entries'})"
    if result.media:
        return " (image)" if result.media[0].is_image else " (PDF)"
    if facts.last_line is None:
        return " (binary: its type and size alone)" if facts.media_type else ""
    if facts.first_line == 1 and facts.last_line == facts.total_lines:
        return f" ({facts.last_line:,} line{'s' * (facts.last_line != 1)})"
    return f" (lines {facts.first_line}-{facts.last_line})"
