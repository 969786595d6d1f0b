"""Where git keeps its files, found without running it."""

import contextlib
import os
import re
from pathlib import Path

from agentrepl.tools.textfile import open_regular

_MAX_SETTINGS_BYTES = 1024 * 1024
_EXCLUDES = r'(?im)^\s*(?:\[core\]\s*)?excludesfile[ \t]*=[ \t]*(?:"(.*?)"|([^#;\r\n]*))'


def git_folder(top: str) -> str:
    """In a submodule or a linked worktree, `.git` is a file that names the folder."""
    said = read(f"{top}/.git", 4096)
    if not said.startswith(b"gitdir: "):
        return f"{top}/.git"
    return os.path.join(top, _path_in(said[8:]))


def common_folder(top: str) -> str:
    """What all worktrees of a repository share: its settings, `info/exclude` and the stash."""
    folder = git_folder(top)
    return os.path.join(folder, _path_in(read(f"{folder}/commondir", 4096)))


def users_ignore_file() -> str:
    """From the two files that both git and `rg` take `core.excludesFile` from."""
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    for path in (os.path.expanduser("~/.gitconfig"), f"{config}/git/config"):
        settings = os.fsdecode(read(path, _MAX_SETTINGS_BYTES).replace(b"\0", b""))
        if found := re.findall(_EXCLUDES, settings):
            quoted, bare = found[-1]
            return os.path.expanduser(str(quoted or bare.strip()))
    return f"{config}/git/ignore"


def read(path: Path | str, most_bytes: int = -1) -> bytes:
    """Empty if it cannot be read."""
    with contextlib.suppress(OSError), open_regular(path) as file:
        return file.read(most_bytes)
    return b""


def _path_in(line: bytes) -> str:
    return os.fsdecode(line.rstrip(b"\r\n").replace(b"\0", b""))
