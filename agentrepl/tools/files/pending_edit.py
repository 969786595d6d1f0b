"""A change to a file that is worked out and not yet made. What it shows is what it writes."""

import asyncio
import errno
import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from attrs import evolve

from agentrepl.core.calls import (
    ChangeKind,
    Facts,
    FileChange,
    Result,
    ToolError,
)
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import atomic, diffs, encodings
from agentrepl.core.fs.diffs import keep_line_ends
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.runtime.cancellation import see_through
from agentrepl.tools.files.paths import file_error
from agentrepl.tools.protocol import Context

if TYPE_CHECKING:
    pass


@frozen
class Original:
    """A file as it was found. `data` is None where there was none."""

    path: Path
    shown: str
    data: bytes | None
    encoding: encodings.Encoding
    text: str

    def draft(self, text: str, replacements: int = 1) -> "PendingEdit":
        self.encoding.check_addition(self.text, text, self.shown)
        kind = ChangeKind.CREATED if self.data is None else ChangeKind.MODIFIED
        change = FileChange(self.shown, diffs.hunks(self.text, text), kind)
        return PendingEdit(self, text, self._encode(text), change, replacements)

    def _encode(self, text: str) -> bytes:
        try:
            return self.encoding.encode(text)
        except UnicodeEncodeError as error:
            codec = self.encoding.codec
            raise ToolError(
                f"{self.shown} is not UTF-8, and was read as {codec}, which has no "
                f"{text[error.start]!r}. Use an escape or another character, or convert the file.",
                f"does not fit {codec}",
            ) from error


@frozen
class PendingEdit:
    original: Original
    text: str
    data: bytes
    change: FileChange
    replacements: int
    is_revised: bool = False  # by the user, so the model does not know the file by heart

    def edited(self, text: str) -> "PendingEdit":
        """An editor may have changed the line ends, which the file keeps."""
        return self._revised(keep_line_ends(self.text, text))

    def with_hunks(self, chosen: Collection[int]) -> "PendingEdit":
        return self._revised(diffs.with_hunks(self.original.text, self.text, chosen))

    def _revised(self, text: str) -> "PendingEdit":
        return self if text == self.text else evolve(self.original.draft(text), is_revised=True)

    async def run(self, context: Context) -> Result:
        if self.original.data == self.data:
            return self._result()
        write = asyncio.get_running_loop().run_in_executor(None, self._save, context.workspace)
        try:
            await see_through(write)
        except asyncio.CancelledError:
            context.if_interrupted(write.result() or self._conclude(context))
            raise
        return write.result() or self._conclude(context)

    def _save(self, workspace: Workspace) -> Result | None:
        """The failure, if there is one."""
        path = self.original.path
        try:
            if os.path.realpath(path) != str(path):
                raise OSError(errno.ESTALE, "now leads to another place")
            atomic.check_writable(path)
            atomic.save(path, self.data, expected=self.original.data)
        except OSError as error:
            return file_error(workspace, path, error).result
        return None

    def _conclude(self, context: Context) -> Result:
        if not self.is_revised:
            context.state.seen[self.original.path] = encodings.digest(self.data)
        return self._result()

    def _result(self) -> Result:
        change = self.change
        if self.original.data is None:
            text = f"Created {change.path} ({change.added} lines)."
        elif self.original.data == self.data:
            text = f"{change.path} already has that content."
        else:
            places = f" in {self.replacements} places" if self.replacements > 1 else ""
            text = f"Changed {change.path}{places} (+{change.added} -{change.removed} lines)."
        return Result.succeeded(text, Facts(changes=(change,)))


@runtime_checkable
class PreviewsEdit(Protocol):
    async def draft(self, context: Context) -> "PendingEdit":
        """What `run` would write. Raises `ToolError` where `run` would fail."""
