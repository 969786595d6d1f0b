"""Knows what a few harmless command substitutions print, without running them.

Their own commands are judged apart, like those of any substitution.
"""

import os
import re
from pathlib import Path

from agentrepl.core.fs.encodings import read_or_empty
from agentrepl.core.fs.repository import common_folder, git_folder
from agentrepl.core.regex import lazy_regex
from agentrepl.policy.shell.syntax import Substitution

# Stands for a commit's id, or for nothing if git fails. No command or file name can hold it.
COMMIT = "\ud801"

_REF = r"[\w@][\w@/.~^-]*"
# Not a branch's or a tag's name, which a cloned repository could make look like an option.
_PRINTS_COMMIT = lazy_regex(rf"git (merge-base {_REF} {_REF}|rev-parse( --short)? HEAD)")
_RANGE = lazy_regex(
    rf"{COMMIT}[~^\d]*(\.\.\.?[\w{COMMIT}][\w/~^-]*|:\w[\w./-]*)?|\w[\w/~^-]*\.\.\.?{COMMIT}"
)
_MOVES_THE_TOP = lazy_regex(rb"(?im)\bworktree(config)?\s*=|\bbare\b(?!\s*=\s*false)|\[include")
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_CEILING_DIRECTORIES")
_MAX_CONFIG_BYTES = 1 << 20


def value_of(substitution: Substitution, folder: str | None) -> str | None:
    """Return what a substitution prints when it runs in `folder`, or None if that is not known."""
    stages = [s for chain in substitution.script for line in chain.pipelines for s in line.stages]
    if substitution.is_file or len(stages) != 1:
        return None
    command = re.sub(" +", " ", stages[0].text).removesuffix(" 2>/dev/null")
    if any(redirect.text != "2>/dev/null" for redirect in stages[0].redirects):
        return None
    if command == "pwd":
        return folder
    if command == "git rev-parse --show-toplevel":
        return _top_level(folder) if folder and os.path.isdir(folder) else None
    return COMMIT if _PRINTS_COMMIT.fullmatch(command) else None


def is_revision(text: str) -> bool:
    """Tell whether a word with `COMMIT` in it is a revision to git, even if that is empty."""
    return bool(_RANGE.fullmatch(text))


def _top_level(folder: str) -> str | None:
    """Find the repository's top folder, where git is sure to.

    If git failed, `$(…)/etc` would be `/etc`, so any doubt gives None.
    """
    start = Path(os.path.realpath(folder))
    if any(name in os.environ for name in _GIT_PLACES):
        return None
    try:
        for parent in (start, *start.parents):
            if parent.stat().st_dev != start.stat().st_dev:
                break  # git does not look across a mount
            if os.path.lexists(parent / ".git"):
                return str(parent) if _is_usual_repository(parent) else None
            if os.path.lexists(parent / "HEAD"):
                break  # it may be a bare repository
    except OSError:
        pass
    return None


def _is_usual_repository(top: Path) -> bool:
    """Tell whether `top` is a working tree of this user's, which no setting moves."""
    own, common = Path(git_folder(str(top))), Path(common_folder(str(top)))
    return (
        all(path.stat().st_uid == os.geteuid() for path in (top, top / ".git", own))
        and bool(re.match(r"ref: refs/|[0-9a-f]{40}", _first_line(own / "HEAD")))
        and all((common / name).is_dir() for name in ("objects", "refs"))
        and not _MOVES_THE_TOP.search(read_or_empty(common / "config", _MAX_CONFIG_BYTES))
    )


def _first_line(path: Path) -> str:
    return os.fsdecode(read_or_empty(path, 4096).partition(b"\n")[0].replace(b"\0", b""))
