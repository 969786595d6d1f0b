"""The tools that change a file. Each says how its text changes, and the rest is shared."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from functools import partial
from pathlib import Path
from typing import ClassVar, Protocol

from attrs import field

from agentrepl.core.calls import Result, ToolError
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import atomic, encodings
from agentrepl.core.fs.diffs import keep_line_ends
from agentrepl.core.fs.workspace import Workspace, display
from agentrepl.tools.files import notebooks, replacement
from agentrepl.tools.files.notebooks import is_notebook
from agentrepl.tools.files.paths import file_error, locate
from agentrepl.tools.files.pending_edit import Original, PendingEdit
from agentrepl.tools.protocol import Context
from agentrepl.tools.schema import about

_OLD = about("The exact text to replace, without read's line numbers.", is_content=True)
_NEW = about("What takes its place.", is_content=True)
_ALL = about("Replace every occurrence. Otherwise there must be exactly one.")


class _Replace(Protocol):
    def __call__(self, text: str, old: str, new: str, *, everywhere: bool) -> tuple[str, int]: ...


@frozen
class _FileTool(ABC):
    file_path: str = field(metadata=about("Absolute, or relative to the workspace root."))

    @property
    @abstractmethod
    def _is_whole(self) -> bool:
        """Whether the call needs no text to work on, and so can create the file."""

    @abstractmethod
    def _apply(self, text: str, replace: _Replace) -> tuple[str, int]:
        """The new text, and the number of replacements."""

    def effects(self, workspace: Workspace) -> Effects:
        return Effects(writes=(self._path(workspace),))

    async def draft(self, context: Context) -> PendingEdit:
        seen, seen_raw = dict(context.state.seen), set(context.state.seen_raw)
        return await asyncio.to_thread(self._work_out, context.workspace, seen, seen_raw)

    async def run(self, context: Context) -> Result:
        return await (await self.draft(context)).run(context)

    def _path(self, workspace: Workspace) -> Path:
        name = self.file_path
        return workspace.resolve(name) if self._is_whole else locate(workspace, name)

    def _work_out(
        self, workspace: Workspace, seen: dict[Path, bytes], seen_raw: set[Path]
    ) -> PendingEdit:
        path = self._path(workspace)
        shown = display(workspace, path)
        try:
            before = self._load(path)
            atomic.check_writable(path)
        except OSError as error:
            raise file_error(workspace, path, error) from error
        # An empty file has nothing to read, unless it was emptied since.
        if before is not None and (before or path in seen):
            _check_seen(before, seen.get(path), shown)
        encoding, text = _decode(before or b"", shown)
        replace: _Replace = replacement.replace
        if is_notebook(shown):
            replace = partial(notebooks.replace, is_raw=path in seen_raw)
        new_text, replacements = self._apply(text, replace)
        if encoding.bom and not text.startswith("\ufeff"):
            new_text = new_text.removeprefix("\ufeff")
        return Original(path, shown, before, encoding, text).draft(new_text, replacements)

    def _load(self, path: Path) -> bytes | None:
        try:
            with encodings.open_regular(path) as file:
                return file.read(encodings.MAX_WHOLE_BYTES + 1)
        except FileNotFoundError:
            if self._is_whole:
                return None
            raise


@frozen
class Write(_FileTool):
    """Create a file, with any folders it needs, or replace all of one. A file that exists must
    have been read first, and keeps its encoding and line ends. To change part of a file, use edit.
    """

    name: ClassVar[str] = "write"
    content: str = field(metadata=about("The whole text of the file.", is_content=True))

    @property
    def _is_whole(self) -> bool:
        return True

    def _apply(self, text: str, replace: _Replace) -> tuple[str, int]:
        return keep_line_ends(text, self.content), 1


@frozen
class Edit(_FileTool):
    """Replace exact text in a file that you have read. old_string must occur once, with the same
    indentation as in the file; include just enough around it to be unique. Write line ends as
    plain newlines: the file keeps its own. You need not read the file again after your own edits.
    In a notebook, give the text of a cell's source as read shows it.
    """

    name: ClassVar[str] = "edit"
    old_string: str = field(metadata=_OLD)
    new_string: str = field(metadata=_NEW)
    replace_all: bool = field(default=False, metadata=_ALL)

    @property
    def _is_whole(self) -> bool:
        return not self.old_string

    def _apply(self, text: str, replace: _Replace) -> tuple[str, int]:
        return replace(text, self.old_string, self.new_string, everywhere=self.replace_all)


@frozen
class Replacement:
    old_string: str = field(metadata=_OLD)
    new_string: str = field(metadata=_NEW)
    replace_all: bool = field(default=False, metadata=_ALL)


@frozen
class MultiEdit(_FileTool):
    """Make several edits to one file that you have read, each by the rules of edit. They apply in
    order, each to the result of the one before. If any fails, none is made.
    """

    name: ClassVar[str] = "multi_edit"
    edits: tuple[Replacement, ...] = field(metadata=about("The edits, in order."))

    @property
    def _is_whole(self) -> bool:
        return bool(self.edits) and not self.edits[0].old_string

    def _apply(self, text: str, replace: _Replace) -> tuple[str, int]:
        if not self.edits:
            raise ToolError("`edits` is empty. Give at least one edit.", "no edits")
        total = 0
        for number, edit in enumerate(self.edits, 1):
            try:
                text, count = replace(
                    text, edit.old_string, edit.new_string, everywhere=edit.replace_all
                )
            except ToolError as error:
                which = f"edit {number} of {len(self.edits)}"
                raise ToolError(
                    f"Nothing was changed, because {which} failed: {error}",
                    f"{which}: {error.result.error}",
                ) from error
            total += count
        return text, total


def _check_seen(data: bytes, seen: bytes | None, shown: str) -> None:
    if len(data) > encodings.MAX_WHOLE_BYTES:
        limit = f"over {encodings.MAX_WHOLE_BYTES >> 20} MB"
        raise ToolError(f"{shown} is {limit}. Change it with a command.", limit)
    if seen is None:
        raise ToolError(f"{shown} has not been read. Read it, then try again.", "not read yet")
    if seen != encodings.digest(data):
        raise ToolError(
            f"{shown} has changed since you read it. Read it again, and keep what changed.",
            "changed since it was read",
        )


def _decode(data: bytes, shown: str) -> tuple[encodings.Encoding, str]:
    """Decode a file, unless encoding the text again would change bytes that no edit touches."""
    if (encoding := encodings.detect(data)) is None:
        raise ToolError(f"{shown} is binary. Change it with a command.", "binary file")
    with contextlib.suppress(UnicodeError):
        if encoding.encode(text := encoding.decode(data)) == data:
            return encoding, text
    raise ToolError(
        f"{shown} was read as {encoding.codec}, and saving it so would change other bytes too. "
        "Change it with a command.",
        "would change other bytes",
    )
