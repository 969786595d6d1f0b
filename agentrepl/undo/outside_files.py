"""Finds the files outside the workspace that a program may consume, as a converter does.

Nothing says that the program will touch them, so they are not saved. If one is gone afterwards, a
file that the command created may be its last copy, and undo leaves that alone.
"""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from agentrepl.core.effects import FileImpact
from agentrepl.core.fs.encodings import read_or_empty
from agentrepl.core.fs.workspace import Workspace, real_path
from agentrepl.core.regex import lazy_regex

NOT_FILES = ("/dev", "/proc", "/sys")
_MAX_SCRIPTS = 8
_MAX_SCRIPT_BYTES = 64 * 1024
_MAX_PATHS = 200
_MAX_FILES = 2000
# A path that leads out of the current folder, up to the end of its line or its quotes.
_PATH = lazy_regex(r"""(?<![\w./*~])(?=((?:~|\$\{?HOME\}?|\.\.)?/[\w.][^\0\n'"`]{0,1000}))""")


def outside_files(impact: FileImpact, workspace: Workspace) -> Iterator[str]:
    """Yield the outside files that a command or its script names, or whose folder it names."""
    if not impact.may_move:
        return iter(())
    paths = dict.fromkeys(islice(chain(impact.mentions, _paths_in_texts(impact)), _MAX_PATHS))
    outside = (
        path
        for path in paths
        if not (workspace.contains(path) or any(map(path.is_relative_to, NOT_FILES)))
    )
    return islice(chain.from_iterable(map(_files_at, outside)), _MAX_FILES)


def _paths_in_texts(impact: FileImpact) -> Iterator[Path]:
    files = (read_or_empty(path, _MAX_SCRIPT_BYTES) for path in impact.mentions[:_MAX_SCRIPTS])
    scripts = (data.decode(errors="replace") for data in files if b"\0" not in data)
    for text in chain([impact.command], scripts):
        for found in _PATH.finditer(text):
            # It may have spaces, or be followed by other words.
            for name in {found[1], re.split(r"[\s;&|<>),]", found[1])[0]}:
                path = os.path.expanduser(re.sub(r"^\$\{?HOME\}?", "~", name))
                folders = [Path("/")] if os.path.isabs(path) else impact.folders
                yield from (real_path(folder / path) for folder in folders)


def _files_at(path: Path) -> Iterator[str]:
    """Yield a file, or those directly in a folder. In one such as /tmp, they come and go."""
    with contextlib.suppress(OSError):
        mode = path.stat().st_mode
        if stat.S_ISREG(mode):
            yield str(path)
        elif stat.S_ISDIR(mode) and not mode & stat.S_ISVTX:
            with os.scandir(path) as entries:
                yield from (each.path for each in islice(entries, _MAX_FILES) if each.is_file())
