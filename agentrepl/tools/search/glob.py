"""Implements glob, which finds files by name, and list_dir."""

import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import ClassVar

from attrs import field

from agentrepl.core.calls import Facts, Result
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.walk import Globs, entries_of, walk
from agentrepl.core.fs.workspace import Workspace, display
from agentrepl.core.runtime.cancellation import Checkpoint, in_thread
from agentrepl.core.text import valid_text
from agentrepl.tools.files.paths import file_error
from agentrepl.tools.protocol import Context
from agentrepl.tools.schema import about
from agentrepl.tools.search.selection import tracked_though_ignored

MAX_FOUND = 10_000
MAX_TEXT_CHARS = 20_000

_PATH = about("A folder: absolute, or relative to the workspace root, which is the default.")
_PLAIN_START = re.compile(r"(?:[^*?\[{/]*/)+(?=[^/])")


@frozen
class Glob:
    """Find files by name, in path order. Knows *, **, ?, [abc] and {a,b}. A pattern with no slash,
    such as *.py, matches at any depth; ./*.py matches at the top alone. End it with a slash to find
    folders. Hidden files are included; ignored ones are not, unless you name their folder.
    """

    name: ClassVar[str] = "glob"
    pattern: str = field(metadata=about("For example src/**/*.{ts,tsx}."))
    path: str = field(default=".", metadata=_PATH)

    def effects(self, workspace: Workspace) -> Effects:
        return Effects(reads=(self._split(workspace)[0],))

    async def run(self, context: Context) -> Result:
        return await in_thread(partial(self._find, context))

    def _split(self, workspace: Workspace) -> tuple[Path, str]:
        """Return the folder to search and the rest of the pattern, which may start `/` or `../`."""
        if start := _PLAIN_START.match(self.pattern):
            folder = os.path.join(self.path, os.path.expanduser(start[0]))
            return workspace.resolve(folder), "./" + self.pattern[start.end() :]
        pattern = self.pattern if "/" in self.pattern.rstrip("/") else self.pattern.rstrip("/")
        return workspace.resolve(self.path), pattern

    def _find(self, context: Context, checkpoint: Checkpoint) -> Result:
        workspace, wants_folders = context.workspace, self.pattern.endswith("/")
        folder, pattern = self._split(workspace)
        tracked = tracked_though_ignored(folder, workspace)
        entries = walk(folder, workspace.root, Globs([pattern]), checkpoint, tracked)
        wanted = (entry for entry in entries if _is_folder(entry) is wants_folders)
        nothing = "Nothing matches. Ignored files are left out."
        try:
            return _listing(context, wanted, lambda entry, path: path, nothing, checkpoint)
        except OSError as error:
            if isinstance(error, FileNotFoundError) and workspace.resolve(self.path).is_dir():
                text = f"Nothing matches: there is no folder {display(workspace, folder)}."
                return Result.succeeded(text, Facts(count=0), output="")
            raise file_error(workspace, folder, error) from error


@frozen
class ListDir:
    """List one folder, with its hidden and ignored entries. Names of folders end in a slash."""

    name: ClassVar[str] = "list_dir"
    path: str = field(default=".", metadata=_PATH)

    def effects(self, workspace: Workspace) -> Effects:
        return Effects(reads=(workspace.resolve(self.path),))

    async def run(self, context: Context) -> Result:
        return await in_thread(partial(self._list, context))

    def _list(self, context: Context, checkpoint: Checkpoint) -> Result:
        folder = context.workspace.resolve(self.path)
        try:
            return _listing(context, entries_of(folder), _name, "(no entries)", checkpoint)
        except OSError as error:
            raise file_error(context.workspace, folder, error) from error


def withheld_note(count: int) -> list[str]:
    return [f"[{count} more left out: the user's permissions do not cover them.]"] if count else []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir(follow_symlinks=False)


def _name(entry: os.DirEntry[str], path: str) -> str:
    if entry.is_symlink():
        return valid_text(f"{entry.name} -> {os.readlink(entry)}")
    return valid_text(entry.name) + "/" * _is_folder(entry)


def _listing(
    context: Context,
    entries: Iterable[os.DirEntry[str]],
    for_model: Callable[[os.DirEntry[str], str], str],
    nothing: str,
    checkpoint: Checkpoint,
) -> Result:
    paths: list[str] = []
    lines: list[str] = []
    chars, withheld, is_partial = 0, 0, False
    for entry in entries:
        checkpoint()
        if not context.may_list(path := Path(entry.path)):
            withheld += 1
            continue
        if is_partial := len(paths) == MAX_FOUND:
            break
        shown = display(context.workspace, path).replace("\n", "\\n")
        paths.append(shown + "/" * _is_folder(entry))
        if chars < MAX_TEXT_CHARS:
            lines.append(for_model(entry, paths[-1]))
            chars += len(lines[-1]) + 1
    if len(lines) < len(paths):
        total = f"{'over ' if is_partial else ''}{len(paths):,}"
        lines.append(f"[The first {len(lines):,} of {total}. Use glob with a narrower pattern.]")
    text = "\n".join((lines or [nothing]) + withheld_note(withheld))
    facts = Facts(count=len(paths), is_partial=is_partial)
    return Result.succeeded(text, facts, output="\n".join(paths))
