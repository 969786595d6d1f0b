"""Finds and reads `AGENTS.md` and `CLAUDE.md`, with the files that they import by `@path`."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentrepl.agent.instructions.rules import RuleFile
from agentrepl.agent.instructions.sources import MAX_NAMED, SourceReader
from agentrepl.agent.mention_syntax import mentioned_names, readings, without_code
from agentrepl.core.config.discovery import claude_user_file
from agentrepl.core.config.markdown_files import UnusableFile, read_markdown
from agentrepl.core.fs.folders import config_folder
from agentrepl.core.fs.workspace import real_path
from agentrepl.core.humanize import some_of

_MAX_CHARACTERS_IN_ALL = 120_000
_MAX_HOPS = 5
_OVERRIDE, _SHARED, _LOCAL = "AGENTS.override.md", "AGENTS.md", "CLAUDE.local.md"
_CLAUDES = ("CLAUDE.md", ".claude/CLAUDE.md")
FILE_NAMES = (_OVERRIDE, _SHARED, *_CLAUDES, _LOCAL)
_OTHER_PEOPLES = frozenset(("node_modules", "site-packages", ".git"))


def read_instruction_files(
    sources: SourceReader, subfolders: Iterable[Path] = (), rules: Iterable[RuleFile] = ()
) -> dict[Path, str]:
    """Return each file's text, the most general first. One that is reached twice is there once."""
    texts: dict[Path, str] = {}
    seen: set[Path] = set()
    over_limit: list[str] = []
    room = _MAX_CHARACTERS_IN_ALL

    def add(path: Path, within: Path | None, hops: int, text: str | None = None) -> None:
        nonlocal room
        if (target := real_path(path)) in seen:
            return
        try:
            text = sources.read(path, within).strip() if text is None else text
        except UnusableFile as why:
            sources.leave_out(path, why)
            return
        seen.add(target)
        if len(text) > room:
            over_limit.append(sources.shown(path))
            return
        if text:
            texts[path], room = text, room - len(text)
        for imported in _imports(text, target.parent):
            if hops < _MAX_HOPS:
                add(imported, within or target.parent, hops + 1)
            else:
                sources.leave_out(imported, f"imports go {_MAX_HOPS} deep at most")

    for path, within in find_instruction_files(sources, subfolders):
        add(path, within, 0)
    for rule in rules:
        add(rule.path, rule.within, 0, rule.text)
    if over_limit:
        sources.warn(
            f"{some_of(over_limit, MAX_NAMED)} {'were' if over_limit[1:] else 'was'} left out: "
            f"instructions are limited to {_MAX_CHARACTERS_IN_ALL:,} characters in all."
        )
    return texts


def find_instruction_files(
    sources: SourceReader, subfolders: Iterable[Path]
) -> list[tuple[Path, Path | None]]:
    """Return the files, the most general first, each with a folder that it may not lead out of."""
    codex = os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")
    own_folders = config_folder(), claude_user_file().parent, Path(codex).absolute()
    own = next(filter(None, map(_files_in, own_folders)), [])
    folders = [*sources.project_folders, *sorted(subfolders)]
    shared = (path for folder in folders for path in _files_in(folder))
    return [*((path, None) for path in own), *((path, sources.repository) for path in shared)]


def folders_with_instructions(workspace: Path, paths: Iterable[Path]) -> set[Path]:
    """Return the subfolders on the way to these paths that have a file of instructions."""
    on_the_way, depth = set(), len(workspace.parts)
    for path in paths:
        folder = workspace
        for name in path.parts[depth:] if path.parts[:depth] == workspace.parts else ():
            if name == ".." or name in _OTHER_PEOPLES:
                break
            on_the_way.add(folder := folder / name)
    return set(filter(_files_in, on_the_way))


def _files_in(folder: Path) -> list[Path]:
    """Return a folder's files. Beside `AGENTS.md`, a `CLAUDE.md` counts only if it imports that."""
    found = {name: folder / name for name in FILE_NAMES if os.path.lexists(f"{folder}/{name}")}
    if _OVERRIDE in found and _text(found[_OVERRIDE]) == "":  # Codex passes over an empty one
        del found[_OVERRIDE]
    shared = found.get(_OVERRIDE) or found.get(_SHARED)
    claudes = [found[name] for name in _CLAUDES if name in found]
    if shared:
        claudes = [path for path in claudes if shared in _imports(_text(path) or "", path.parent)]
    return [path for path in (shared, *claudes, found.get(_LOCAL)) if path]


def _text(path: Path) -> str | None:
    """Return a file's text to look at. What is to be sent is read by a `SourceReader`."""
    try:
        return read_markdown(path)[0].strip()
    except UnusableFile:
        return None


def _imports(text: str, folder: Path) -> Iterator[Path]:
    """Yield the files that a text imports, passing over code and words such as `@someone`."""
    for name in mentioned_names(without_code(text)) if "@" in text else ():
        paths = (folder / os.path.expanduser(each) for each, _ in readings(name))
        if path := next(filter(os.path.isfile, paths), None):
            yield Path(os.path.normpath(path))
