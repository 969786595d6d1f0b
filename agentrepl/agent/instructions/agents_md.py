"""`AGENTS.md` and `CLAUDE.md`, with the files that they import by `@path`."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentrepl.agent.instructions.sources import Sources, Unusable, real, user_folders

_MAX_CHARACTERS_IN_ALL = 120_000
_MAX_HOPS = 5
NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
_OTHER_PEOPLES = frozenset(("node_modules", "site-packages", ".git"))
_CODE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]+`", re.MULTILINE | re.DOTALL)
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |[^\s\0])+)")


def _guide_in(folder: Path) -> Path | None:
    return next((folder / name for name in NAMES if os.path.lexists(f"{folder}/{name}")), None)


def guided_folders(workspace: Path, paths: Iterable[Path]) -> set[Path]:
    """The subfolders on the way to these paths that have a guide."""
    on_the_way, depth = set(), len(workspace.parts)
    for path in paths:
        folder = workspace
        for name in path.parts[depth:] if path.parts[:depth] == workspace.parts else ():
            if name == ".." or name in _OTHER_PEOPLES:
                break
            on_the_way.add(folder := folder / name)
    return set(filter(_guide_in, on_the_way))


def find_guides(sources: Sources, subfolders: Iterable[Path]) -> list[tuple[Path, Path | None]]:
    """The most general first, each with the folder that it may not lead out of."""
    own = next(filter(None, map(_guide_in, user_folders())), None)
    shared = filter(None, map(_guide_in, [*sources.project_folders, *sorted(subfolders)]))
    return [*([(own, None)] if own else []), *((path, sources.repository) for path in shared)]


def read_guides(sources: Sources, subfolders: Iterable[Path] = ()) -> dict[Path, str]:
    """The most general first. A file that is reached twice is there once."""
    guides: dict[Path, str] = {}
    seen: set[Path] = set()

    def add(path: Path, within: Path | None, hops: int) -> None:
        if (target := real(path)) in seen:
            return
        try:
            text = sources.read(path, within).strip()
            if len(text) + sum(map(len, guides.values())) > _MAX_CHARACTERS_IN_ALL:
                raise Unusable(
                    f"instructions are limited to {_MAX_CHARACTERS_IN_ALL:,} characters in all"
                )
        except Unusable as why:
            sources.leave_out(path, why)
            return
        seen.add(target)
        if text:
            guides[path] = text
        for imported in _imports(text, target.parent):
            if hops < _MAX_HOPS:
                add(imported, within or target.parent, hops + 1)
            else:
                sources.leave_out(imported, f"imports go {_MAX_HOPS} deep at most")

    for path, within in find_guides(sources, subfolders):
        add(path, within, 0)
    return guides


def _imports(text: str, folder: Path) -> Iterator[Path]:
    """A word such as `@someone`, which names no file, is none. Nor is one in code."""
    for word in dict.fromkeys(_IMPORT.findall(_CODE.sub(" ", text))):
        name = os.path.expanduser(word.replace("\\ ", " "))
        paths = (folder / each for each in (name, name.rstrip(".,;:!?)")))
        if path := next(filter(os.path.isfile, paths), None):
            yield Path(os.path.normpath(path))
