"""`AGENTS.md` and `CLAUDE.md`, with the files that they import by `@path`."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentrepl.instructions.sources import Sources, Unusable, real, user_folders

MOST_IN_ALL = 120_000  # characters
_MOST_HOPS = 5
NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
_OTHER_PEOPLES = frozenset(("node_modules", "site-packages", ".git"))
_CODE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]+`", re.MULTILINE | re.DOTALL)
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |[^\s\0])+)")


def guide_in(folder: Path) -> Path | None:
    return next((folder / name for name in NAMES if os.path.lexists(folder / name)), None)


def guided_folders(workspace: Path, paths: Iterable[Path]) -> set[Path]:
    """The subfolders on the way to these paths that have a guide."""
    on_the_way = {
        folder
        for path in paths
        for folder in (path, *path.parents)
        if workspace in folder.parents
        and ".." not in folder.parts
        and _OTHER_PEOPLES.isdisjoint(folder.relative_to(workspace).parts)
    }
    return set(filter(guide_in, on_the_way))


def read_guides(sources: Sources, subfolders: Iterable[Path] = ()) -> dict[Path, str]:
    """The most general first. A file that is reached twice is there once."""
    guides: dict[Path, str] = {}
    seen: set[Path] = set()

    def add(path: Path, within: Path | None, hops: int) -> None:
        if (target := real(path)) in seen:
            return
        try:
            text = sources.read(path, within).strip()
            if len(text) + sum(map(len, guides.values())) > MOST_IN_ALL:
                raise Unusable(f"instructions are limited to {MOST_IN_ALL:,} characters in all")
        except Unusable as why:
            sources.leave_out(path, why)
            return
        seen.add(target)
        if text:
            guides[path] = text
        for imported in _imports(text, target.parent):
            if hops < _MOST_HOPS:
                add(imported, within or target.parent, hops + 1)
            else:
                sources.leave_out(imported, f"imports go {_MOST_HOPS} deep at most")

    if own := next(filter(None, map(guide_in, user_folders())), None):
        add(own, None, 0)
    for path in filter(None, map(guide_in, [*sources.project_folders, *sorted(subfolders)])):
        add(path, sources.repository, 0)
    return guides


def _imports(text: str, folder: Path) -> Iterator[Path]:
    """A word such as `@someone`, which names no file, is none. Nor is one in code."""
    for word in dict.fromkeys(_IMPORT.findall(_CODE.sub(" ", text))):
        name = os.path.expanduser(word.replace("\\ ", " "))
        paths = (folder / each for each in (name, name.rstrip(".,;:!?)")))
        if path := next(filter(os.path.isfile, paths), None):
            yield Path(os.path.normpath(path))
