"""Attaches the files and folders that a prompt names with `@`."""

import asyncio
import os
import re
from collections.abc import Sequence
from pathlib import Path

from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.agent.mention_syntax import mentioned_names, readings, without_code
from agentrepl.agent.prompts.mcp_attachments import McpAttachments
from agentrepl.agent.prompts.user_calls import UserCalls
from agentrepl.core.calls import Result, Status, ToolError
from agentrepl.core.events import (
    Attachment,
    Event,
    Level,
    Noticed,
    PromptSent,
)
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace, display
from agentrepl.core.humanize import plural
from agentrepl.core.json_data import Json
from agentrepl.core.text import scrub
from agentrepl.model import media_limits

MAX_ATTACHMENTS = 20
MAX_CHARACTERS = 240_000
# More would not be sent, and twice as much would be too long a line of the log to read back.
_MAX_MEDIA_BYTES = media_limits.MAX_BYTES


_LIKE_A_PATH = re.compile(r"/|\w\.\w")  # unlike `@someone` or `@property`
_MAX_MISSING = 5


@frozen
class _MentionedPath:
    path: Path
    is_folder: bool
    lines: tuple[int, int] | None
    refusal: str  # why it may not be attached, if it may not


class Mentions:
    """Finds what a prompt names, and reads it as far as the policy allows."""

    def __init__(
        self,
        workspace: Workspace,
        policy: LivePolicy,
        calls: UserCalls,
        servers: McpAttachments,
    ) -> None:
        self.workspace = workspace
        self._policy = policy
        self._calls = calls
        self._servers = servers
        self._literals: set[str] = set()

    def take_literally(self, text: str) -> None:
        """Treat this text, such as piped input, as data that attaches nothing in any prompt."""
        if mentioned_names(text):
            self._literals.add(scrub(text))

    def refuses(self, path: Path) -> bool:
        """Say whether a resolved path may not be attached, even if the user names it."""
        return self._policy.current.forbids_reading(path)

    def names_in(self, prompt: str) -> list[str]:
        """Return the names after each `@`, which may turn out to be paths."""
        return mentioned_names(self.without_literals(prompt)) if "@" in prompt else []

    def without_literals(self, prompt: str) -> str:
        for literal in sorted(self._literals, key=len, reverse=True):
            prompt = prompt.replace(literal, " ")
        return prompt

    async def attach(
        self, prompt: str, others: Sequence[Attachment], in_command: Sequence[str]
    ) -> list[Event]:
        """Return the prompt with its attachments, then a notice for each that was left out.

        The names `in_command` are not the user's words, so they attach only what needs no asking.
        """
        attached, notices, paths = await self._servers.resources(self.names_in(prompt))
        found, missing = await asyncio.to_thread(self._find_all, paths, in_command)
        in_prose = set(mentioned_names(without_code(prompt))) if missing else ()
        for name in [name for name in missing if name in in_prose][:_MAX_MISSING]:
            shown = min((path for path, _ in readings(name)), key=len)
            notices.append(Noticed(f"Not attached: {shown}: no such file.", Level.WARNING))
        for named in found:
            name = display(self.workspace, named.path) + "/" * named.is_folder
            size = sum(len(each.text) for each in attached)
            media_bytes = sum(len(media.data) for each in attached for media in each.media)
            is_large = size >= MAX_CHARACTERS or media_bytes >= _MAX_MEDIA_BYTES
            if is_large or len(attached) == MAX_ATTACHMENTS:
                text = f"Not attached, as the prompt is full: {name} and any after it."
                notices.append(Noticed(text, Level.WARNING))
                break
            result = await self._read(named)
            if result.status is Status.SUCCEEDED:
                attached.append(Attachment(name + _extent(result), result.text, result.media))
            else:
                notices.append(Noticed(f"Not attached: {name}: {result.error}.", Level.WARNING))
        return [PromptSent(prompt, (*others, *attached)), *notices]

    def _find_all(
        self, typed: Sequence[str], in_command: Sequence[str]
    ) -> tuple[list[_MentionedPath], list[str]]:
        """Return the paths that exist, and the typed names that look like paths and are none."""
        found = {name: self._find(name, is_typed=True) for name in typed}
        missing = [name for name in typed if not found[name] and _LIKE_A_PATH.search(name)]
        more = (self._find(name, is_typed=False) for name in in_command if name not in found)
        return list(dict.fromkeys(filter(None, (*found.values(), *more)))), missing

    def _find(self, name: str, *, is_typed: bool) -> _MentionedPath | None:
        policy = self._policy.current
        for text, lines in readings(name):
            if os.path.exists(path := self.workspace.resolve(text)):
                refusal = ""
                if policy.forbids_reading(path):
                    refusal = "a rule covers it, or it may hold secrets"
                elif not (is_typed or policy.may_read(path)):
                    refusal = "a command attaches only what may be read unasked"
                return _MentionedPath(path, os.path.isdir(path), lines, refusal)
        return None

    async def _read(self, named: _MentionedPath) -> Result:
        if named.refusal:
            return Result.failed("", named.refusal)
        arguments: Json = {"path" if named.is_folder else "file_path": str(named.path)}
        if named.lines and not named.is_folder:
            first, last = named.lines
            arguments = {**arguments, "offset": first, "limit": last - first + 1}
        try:
            tool = "list_dir" if named.is_folder else "read"
            return await self._calls.read(tool, arguments)
        except ToolError as error:
            return error.result


def _extent(result: Result) -> str:
    """Say how much was attached, for the end of its label."""
    facts = result.facts
    if facts.count is not None:
        return f" ({facts.count:,} {'entry' if facts.count == 1 else 'entries'})"
    if result.media:
        return " (image)" if result.media[0].is_image else " (PDF)"
    if facts.last_line is None:
        return " (binary: its type and size alone)" if facts.media_type else ""
    if facts.first_line == 1 and facts.last_line == facts.total_lines:
        return f" ({plural(facts.last_line, 'line')})"
    return f" (lines {facts.first_line}-{facts.last_line})"
