"""Implements write, edit and multi_edit. Each says how the text changes; the rest is shared.

A change is first worked out as a `PendingEdit`. What that shows is what it writes.
"""

import asyncio
import contextlib
import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import ClassVar, Protocol, runtime_checkable

from attrs import evolve, field

from agentrepl.core.calls import ChangeKind, Facts, FileChange, Result, ToolError
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import atomic, diffs, encodings
from agentrepl.core.fs.diffs import keep_line_ends
from agentrepl.core.fs.workspace import Workspace, display
from agentrepl.core.runtime.cancellation import wait_until_done
from agentrepl.tools.files import excerpts, notebooks, replacement, syntax
from agentrepl.tools.files.known_files import FileKnowledge, note_written
from agentrepl.tools.files.notebooks import is_notebook
from agentrepl.tools.files.paths import file_error, locate
from agentrepl.tools.files.replacement import Replaced
from agentrepl.tools.protocol import Context
from agentrepl.tools.schema import about

_OLD = about("The exact text to replace, without read's line numbers.", is_content=True)
_NEW = about("What takes its place.", is_content=True)
_ALL = about("Replace every occurrence, in a file that you have read in full.")
_CHANGED = "The file had changed since you saw it."
_UNREAD = "You had not read it."


@frozen
class OriginalFile:
    """Holds a file as it was found. `data` is None where there was none."""

    path: Path
    shown: str
    data: bytes | None
    encoding: encodings.Encoding
    text: str
    is_known: bool = True  # the model has seen all of it
    surprise: str = ""  # why the model should be shown the lines around a change

    def draft(self, text: str, replacements: int = 1, note: str = "") -> "PendingEdit":
        """Work out the edit that gives the file this text.

        Raises `ToolError` if it cannot hold it.
        """
        self.encoding.check_addition(self.text, text, self.shown)
        kind = ChangeKind.CREATED if self.data is None else ChangeKind.MODIFIED
        change = FileChange(self.shown, diffs.hunks(self.text, text), kind)
        return PendingEdit(self, text, self._encode(text), change, replacements, note=note)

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
    """Holds a change to a file that is worked out and not yet made."""

    original: OriginalFile
    text: str
    data: bytes
    change: FileChange
    replacements: int
    is_revised: bool = False  # by the user, so the model does not know the file by heart
    note: str = ""  # on a match that was not exact

    def edited(self, text: str) -> "PendingEdit":
        """Take the user's text instead, with the file's line ends, which an editor may change."""
        return self._revised(keep_line_ends(self.text, text))

    def with_hunks(self, chosen: Collection[int]) -> "PendingEdit":
        """Keep only the hunks that the user chose."""
        return self._revised(diffs.with_hunks(self.original.text, self.text, chosen))

    def _revised(self, text: str) -> "PendingEdit":
        return self if text == self.text else evolve(self.original.draft(text), is_revised=True)

    async def run(self, context: Context) -> Result:
        """Save the file. A write that has begun is finished even if the call is cancelled."""
        if self.original.data == self.data:
            return self._result()
        write = asyncio.get_running_loop().run_in_executor(None, self._save, context.workspace)
        try:
            await wait_until_done(write)
        except asyncio.CancelledError:
            context.if_interrupted(write.result() or self._conclude(context))
            raise
        if failure := write.result():
            return failure
        context.if_interrupted(result := self._conclude(context))
        return await self._with_syntax_problem(result, context)

    def _save(self, workspace: Workspace) -> Result | None:
        """Write the file, and return the failure if there is one."""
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
            original, digest = self.original, encodings.digest(self.data)
            note_written(context.state, original.path, digest, is_known=original.is_known)
        return self._result()

    async def _with_syntax_problem(self, result: Result, context: Context) -> Result:
        """Report a new syntax error, and again until it is gone: silence would say that it was."""
        original, broken = self.original, context.state.broken
        before = "" if original.path in broken else original.text
        problem = await asyncio.to_thread(
            syntax.new_problem, context.workspace, original.shown, before, self.text
        )
        if problem is None:
            broken.discard(original.path)
            return result
        broken.add(original.path)
        lines = self.text.removesuffix("\n").split("\n")
        is_shown = f"\n{problem.line}\t" in result.text
        near = () if problem.cell or is_shown else range(problem.line - 3, problem.line + 2)
        text = f"{result.text}\n{problem}\n{excerpts.numbered(lines, near)}"
        facts = evolve(result.facts, syntax_error_at=problem.place)
        return evolve(result, text=text.rstrip(), facts=facts)

    def _result(self) -> Result:
        change = self.change
        if self.original.data is None:
            text = f"Created {change.path} ({change.added} lines)."
        elif self.original.data == self.data:
            text = f"{change.path} already has that content."
        else:
            places = f" in {self.replacements} places" if self.replacements > 1 else ""
            text = f"Changed {change.path}{places} (+{change.added} -{change.removed} lines)."
            text = f"{text} {self.note}".rstrip()
            if self.original.surprise and not is_notebook(change.path):
                around = excerpts.around_changes(self.text, change.hunks)
                text += f" {self.original.surprise} Around the change it now has:\n{around}"
        return Result.succeeded(text, Facts(changes=(change,)))


@runtime_checkable
class PreviewsEdit(Protocol):
    """Marks a tool whose change can be shown before it is made."""

    async def draft(self, context: Context, after: PendingEdit | None = None) -> PendingEdit:
        """Work out what `run` would write. Raises `ToolError` where `run` would fail.

        With `after`, the file is taken to be as that edit of it would leave it.
        """


class _Replace(Protocol):
    def __call__(self, text: str, old: str, new: str, *, everywhere: bool) -> Replaced: ...


@frozen
class _FileTool(ABC):
    file_path: str = field(metadata=about("Absolute, or relative to the workspace root."))

    @property
    @abstractmethod
    def _is_whole(self) -> bool:
        """Tell whether the call needs no text to work on, and so can create the file."""

    @abstractmethod
    def _apply(self, text: str, replace: _Replace) -> Replaced:
        """Work out the new text. Raises `ToolError`."""

    def effects(self, workspace: Workspace) -> Effects:
        return Effects(writes=(self._path(workspace),))

    async def draft(self, context: Context, after: PendingEdit | None = None) -> PendingEdit:
        return await asyncio.to_thread(self._work_out, context, after)

    async def run(self, context: Context) -> Result:
        return await (await self.draft(context)).run(context)

    def _path(self, workspace: Workspace) -> Path:
        name = self.file_path
        return workspace.resolve(name) if self._is_whole else locate(workspace, name)

    def _work_out(self, context: Context, after: PendingEdit | None) -> PendingEdit:
        workspace = context.workspace
        path = self._path(workspace)
        shown = display(workspace, path)
        try:
            before = after.data if after else self._load(path)
            atomic.check_writable(path)
        except OSError as error:
            raise file_error(workspace, path, error) from error
        _check_size(before or b"", shown)
        known, digest = FileKnowledge.of(context.state, path), encodings.digest(before or b"")
        if after:
            known = known.once_written(digest, is_known=after.original.is_known)
        # An empty file has nothing to read, unless it was emptied since.
        has_text = before is not None and (bool(before) or known.digest is not None)
        refusal = known.refusal(digest, shown) if has_text else None
        is_surprise = has_text and known.digest != digest
        # Even a miss tells of the text, so a file that needs permission must be read first.
        if refusal and (self._is_whole or (is_surprise and not context.may_read(path))):
            raise refusal
        encoding, text = _decode(before or b"", shown)

        def replace(text: str, old: str, new: str, *, everywhere: bool) -> Replaced:
            if is_notebook(shown):
                done = notebooks.replace(text, old, new, everywhere=everywhere, is_raw=known.is_raw)
            else:
                done = replacement.replace(text, old, new, everywhere=everywhere)
            if refusal and done.count > 1:
                raise refusal
            return done

        done = self._apply(text, replace)
        has_own_bom = encoding.bom and not text.startswith("\ufeff")
        new_text = done.text.removeprefix("\ufeff") if has_own_bom else done.text
        surprise = (_CHANGED if known.digest is not None else _UNREAD) if is_surprise else ""
        original = OriginalFile(path, shown, before, encoding, text, not refusal, surprise)
        return original.draft(new_text, done.count, done.note)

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
    have been read in full, and keeps its encoding and line ends. To change a part, use edit.
    """

    name: ClassVar[str] = "write"
    content: str = field(metadata=about("The whole text of the file.", is_content=True))

    @property
    def _is_whole(self) -> bool:
        return True

    def _apply(self, text: str, replace: _Replace) -> Replaced:
        return Replaced(keep_line_ends(text, self.content))


@frozen
class Edit(_FileTool):
    """Replace exact text in a file. old_string must occur once, with the same indentation as in
    the file; include just enough around it to be unique. Text that grep showed will do, with no
    read before or after. Write line ends as plain newlines: the file keeps its own. In a
    notebook, give the text of a cell's source as read shows it.
    """

    name: ClassVar[str] = "edit"
    old_string: str = field(metadata=_OLD)
    new_string: str = field(metadata=_NEW)
    replace_all: bool = field(default=False, metadata=_ALL)

    @property
    def _is_whole(self) -> bool:
        return not self.old_string

    def _apply(self, text: str, replace: _Replace) -> Replaced:
        return replace(text, self.old_string, self.new_string, everywhere=self.replace_all)


@frozen
class Replacement:
    old_string: str = field(metadata=_OLD)
    new_string: str = field(metadata=_NEW)
    replace_all: bool = field(default=False, metadata=_ALL)


@frozen
class MultiEdit(_FileTool):
    """Make several edits to one file, each by the rules of edit. They apply in
    order, each to the result of the one before. If any fails, none is made.
    """

    name: ClassVar[str] = "multi_edit"
    edits: tuple[Replacement, ...] = field(metadata=about("The edits, in order."))

    @property
    def _is_whole(self) -> bool:
        return bool(self.edits) and not self.edits[0].old_string

    def _apply(self, text: str, replace: _Replace) -> Replaced:
        if not self.edits:
            raise ToolError("`edits` is empty. Give at least one edit.", "no edits")
        total, note = 0, ""
        for number, edit in enumerate(self.edits, 1):
            try:
                done = replace(text, edit.old_string, edit.new_string, everywhere=edit.replace_all)
            except ToolError as error:
                which = f"edit {number} of {len(self.edits)}"
                after = " on the text as the earlier ones left it" * (number > 1)
                raise ToolError(
                    f"Nothing was changed, because {which} failed{after}: {error}",
                    f"{which}: {error.result.error}",
                ) from error
            text, total, note = done.text, total + done.count, done.note or note
        return Replaced(text, total, note)


def _check_size(data: bytes, shown: str) -> None:
    if len(data) > encodings.MAX_WHOLE_BYTES:
        limit = f"over {encodings.MAX_WHOLE_BYTES >> 20} MB"
        raise ToolError(f"{shown} is {limit}. Change it with a command.", limit)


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
