"""Finds and reads `AGENTS.md` and `CLAUDE.md`, with the files that they import by `@path`."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentrepl.agent.instructions.sources import SourceReader, UnusableFile, real_path, user_folders

_MAX_CHARACTERS_IN_ALL = 120_000
_MAX_HOPS = 5
FILE_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
_OTHER_PEOPLES = frozenset(("node_modules", "site-packages", ".git"))
_CODE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]+`", re.MULTILINE | re.DOTALL)
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |[^\s\0])+)")


def read_instruction_files(
    sources: SourceReader, subfolders: Iterable[Path] = ()
) -> dict[Path, str]:
    """Return each file's text, the most general first. One that is reached twice is there once."""
    texts: dict[Path, str] = {}
    seen: set[Path] = set()

    def add(path: Path, within: Path | None, hops: int) -> None:
        if (target := real_path(path)) in seen:
            return
        try:
            text = sources.read(path, within).strip()
            if len(text) + sum(map(len, texts.values())) > _MAX_CHARACTERS_IN_ALL:
                raise UnusableFile(
                    f"instructions are limited to {_MAX_CHARACTERS_IN_ALL:,} characters in all"
                )
        except UnusableFile as why:
            sources.leave_out(path, why)
            return
        seen.add(target)
        if text:
            texts[path] = text
        for imported in _imports(text, target.parent):
            if hops < _MAX_HOPS:
                add(imported, within or target.parent, hops + 1)
            else:
                sources.leave_out(imported, f"imports go {_MAX_HOPS} deep at most")

    for path, within in find_instruction_files(sources, subfolders):
        add(path, within, 0)
    return texts


def find_instruction_files(
    sources: SourceReader, subfolders: Iterable[Path]
) -> list[tuple[Path, Path | None]]:
    """Return the files, the most general first, each with a folder that it may not lead out of."""
    own = next(filter(None, map(_file_in, user_folders())), None)
    shared = filter(None, map(_file_in, [*sources.project_folders, *sorted(subfolders)]))
    return [*([(own, None)] if own else []), *((path, sources.repository) for path in shared)]


def folders_with_instructions(workspace: Path, paths: Iterable[Path]) -> set[Path]:
    """Return the subfolders on the way to these paths that have a file of instructions."""
    on_the_way, depth = set(), len(workspace.parts)
    for path in paths:
        folder = workspace
        for name in path.parts[depth:] if path.parts[:depth] == workspace.parts else ():
            if name == ".." or name in _OTHER_PEOPLES:
                break
            on_the_way.add(folder := folder / name)
    return set(filter(_file_in, on_the_way))


def _file_in(folder: Path) -> Path | None:
    return next((folder / name for name in FILE_NAMES if os.path.lexists(f"{folder}/{name}")), None)


def _imports(text: str, folder: Path) -> Iterator[Path]:
    """Yield the files that a text imports, passing over code and words such as `@someone`."""
    for word in dict.fromkeys(_IMPORT.findall(_CODE.sub(" ", text))):
        name = os.path.expanduser(word.replace("\\ ", " "))
        paths = (folder / each for each in (name, name.rstrip(".,;:!?)")))
        if path := next(filter(os.path.isfile, paths), None):
            yield Path(os.path.normpath(path))
