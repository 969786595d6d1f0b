"""Keeps one conversation's instructions, commands and skills, and reads them off the event loop."""

import asyncio
import hashlib
import json
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from agentrepl.agent.instructions.agents_md import (
    FILE_NAMES,
    find_instruction_files,
    folders_with_instructions,
    read_instruction_files,
)
from agentrepl.agent.instructions.commands import INIT, PromptTemplate, find_templates
from agentrepl.agent.instructions.sources import (
    SourceReader,
    looks_secret,
    real_path,
    repository_of,
)
from agentrepl.core.calls import Result, ToolError
from agentrepl.core.effects import Effects
from agentrepl.core.events import Attachment, Event, Level, ModelTold, NoteKind, Noticed
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.json_data import Json
from agentrepl.core.text import scrub
from agentrepl.tools.protocol import Context, ToolSpec

OPENING = """\
[Standing instructions from the user and the project. Follow them. A file in a subfolder applies \
there, and wins over a more general one. Each replaces any earlier version of itself.]"""
GONE = "These no longer apply."

_SKILLS = "the list of skills"
_LIST_CHARACTERS = 20_000
# Named here because `-p` has no table of commands, and a file must mean the same there.
BUILT_IN_COMMANDS = frozenset(
    {"accept", "audit", "clear", "compact", "context", "cost", "delete", "diff", "effort", "export"}
    | {"help", "jobs", "mcp", "mode", "model", "permissions", "quit", "redo", "rename", "resume"}
    | {"rewind", "stats", "status", "theme", "undo"}
)

SKILL_TOOL = "skill"
_DESCRIPTION = "Load the instructions of one of the listed skills, before a task that it fits."
_SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string", "description": "The skill's name."}},
    "required": ["name"],
}


def version(text: str) -> str:
    return hashlib.sha256(scrub(text).encode()).hexdigest()[:8]


def label(source: str) -> str:
    """Return a source's name in a form that a request and a log keep unchanged."""
    return re.sub(r"[\x00-\x1f]", "?", scrub(source))


def format_instructions(texts: Mapping[str, str]) -> str:
    sections = (
        f'<instructions from={json.dumps(source, ensure_ascii=False)} version="{version(text)}">\n'
        f"{text}\n</instructions>"
        for source, text in texts.items()
    )
    return "\n\n".join([OPENING, *sections]) if texts else ""


def versions(texts: Mapping[str, str]) -> dict[str, str]:
    return {source: version(text) for source, text in texts.items()}


def note(texts: Mapping[str, str]) -> ModelTold:
    """Return the note that gives the model these instructions in mid-conversation."""
    return ModelTold(
        format_instructions(texts), NoteKind.INSTRUCTIONS, instructions=versions(texts)
    )


class InstructionLibrary:
    """Loads instructions, commands and skills, and works out which the model has yet to be told.

    Unless it `reads_files`, it has the built-in command alone.
    """

    def __init__(
        self,
        workspace: Path,
        is_forbidden: Callable[[Path], bool],
        show: Callable[[Noticed], None],
        *,
        reads_files: bool,
    ) -> None:
        self.templates = {INIT.name: INIT}
        self.files: dict[str, str] = {}  # by file, as last read for the main conversation
        self.on_load: Callable[[], None] = lambda: None
        self._workspace = workspace
        self._is_forbidden = is_forbidden
        self._show = show
        self._reads_files = reads_files
        self._is_loaded = False
        self._loading = asyncio.Lock()
        self._warned: set[str] = set()

    def skills(self) -> dict[str, PromptTemplate]:
        """Return the skills that the model may load."""
        return {name: each for name, each in self.templates.items() if each.is_for_model}

    def is_skill_file(self, path: Path) -> bool:
        """Say whether a resolved path is one of a skill's files."""
        folders = (each.folder for each in self.templates.values() if each.folder)
        return any(map(path.is_relative_to, folders)) and not looks_secret(path)

    def warn(self, text: str) -> None:
        """Show a warning once. It is not stored with the conversation."""
        if text not in self._warned:
            self._warned.add(text)
            self._show(Noticed(text, Level.WARNING))

    async def load(self, *, again: bool = False) -> None:
        """Read the commands and skills, unless that is done and not wanted `again`."""

        def read(sources: SourceReader) -> tuple[dict[str, PromptTemplate], dict[str, str]]:
            return find_templates(sources), self.files if self._is_loaded else _files_by_label(
                sources, ()
            )

        async with self._loading:
            if not self._reads_files or (self._is_loaded and not again):
                return
            warnings: list[str] = []
            found, self.files = await asyncio.to_thread(lambda: read(self._sources(warnings)))
            taken = (found[name] for name in sorted(found.keys() & {*BUILT_IN_COMMANDS, INIT.name}))
            warnings += [shadowed_warning(template) for template in taken if template.is_for_user]
            self.templates, self._is_loaded = found | {INIT.name: INIT}, True
            for warning in warnings:
                self.warn(warning)
            self.on_load()

    def attachments(self, prompt: str) -> tuple[Attachment, ...]:
        """Return the text that a prompt of the form `/name arguments` stands for."""
        first, *rest = prompt.split(maxsplit=1) or [""]
        template = self.templates.get(first[1:]) if prompt.startswith("/") else None
        if template is None or not template.is_for_user or template.name in BUILT_IN_COMMANDS:
            return ()
        text = template.text("".join(rest).strip())
        return (Attachment(f"the instructions of {first}", text, command=template.name),)

    async def for_system_prompt(self) -> tuple[str, dict[str, str]]:
        """Return the text for the end of a new system prompt, and the versions that it holds."""
        if not self._reads_files:
            return "", {}
        texts = await self._current({}, set(), is_main=True, rereads=True)
        return (
            f"\n\n{format_instructions(texts)}" if texts else "",
            versions(texts),
        )

    async def updates(
        self, told: Mapping[str, str], visited: set[Path], *, is_main: bool, is_new_task: bool
    ) -> list[Event]:
        """Return the events that give the model the instructions missing from the versions `told`.

        A changed file waits for a new task, as the change may be the agent's own edit. Of the paths
        `visited`, only the folders that have instructions are left in it.
        """
        visited.discard(self._workspace)
        if not self._reads_files or not (is_new_task or visited):
            return []
        await self.load(again=is_new_task and is_main)
        texts = await self._current(told, visited, is_main=is_main, rereads=is_new_task)
        if is_new_task:
            texts = dict.fromkeys(told, GONE) | texts
        due = {
            source: text
            for source, text in texts.items()
            if source not in told or (is_new_task and told[source] != version(text))
        }
        events: list[Event] = [note(due)] if due else []
        if files := [name for name in due if name != _SKILLS and due[name] != GONE]:
            events.append(Noticed(f"Loaded {', '.join(files)}"))
        return events

    async def _current(
        self, told: Mapping[str, str], visited: set[Path], *, is_main: bool, rereads: bool
    ) -> dict[str, str]:
        """Return the texts by source. Files are read only if it `rereads` or one is not `told`."""
        warnings: list[str] = []
        paths = set(visited)

        def read() -> tuple[set[Path], dict[str, str] | None]:
            sources = self._sources(warnings)
            known = (self._workspace / name for name in told if name.endswith(FILE_NAMES))
            folders = folders_with_instructions(self._workspace, {*paths, *known})
            found = (_label(sources, path) for path, _ in find_instruction_files(sources, folders))
            is_due = rereads or any(label not in told for label in found)
            return folders, _files_by_label(sources, folders) if is_due else None

        folders, texts = await asyncio.to_thread(read)
        visited -= paths
        visited |= folders
        if is_main and texts is not None:
            self.files = texts
        for warning in warnings:
            self.warn(warning)
        return (texts or {}) | ({_SKILLS: self._listing()} if self.skills() else {})

    def _listing(self) -> str:
        skills = self.skills().values()
        each = _LIST_CHARACTERS // len(skills)
        lines = (f"- {skill.name} ({skill.path}): {skill.description[:each]}" for skill in skills)
        how = "Before a task that one of these skills fits, load it: by the skill tool, else read."
        return "\n".join([how, *lines])

    def _sources(self, warnings: list[str]) -> SourceReader:
        repository = repository_of(self._workspace)
        return SourceReader(self._workspace, repository, self._is_forbidden, warnings.append)


def shadowed_warning(template: PromptTemplate) -> str:
    """Word the warning for a file that has the name of a built-in command."""
    return f"{template.source} cannot be /{template.name}, which is built in. Rename it."


def _files_by_label(sources: SourceReader, subfolders: Collection[Path]) -> dict[str, str]:
    texts = read_instruction_files(sources, subfolders)
    return {_label(sources, path): text for path, text in texts.items()}


def _label(sources: SourceReader, path: Path) -> str:
    return label(sources.shown(path))


@frozen
class _SkillTool:
    skill: PromptTemplate

    def effects(self, workspace: Workspace) -> Effects:
        return Effects(reads=(real_path(self.skill.path),) if self.skill.path else ())

    async def run(self, context: Context) -> Result:
        return Result.succeeded(self.skill.text())


def skill_tool(skills: Callable[[], Mapping[str, PromptTemplate]]) -> ToolSpec:
    """Return the tool by which the model loads one of the current `skills`."""

    def parse(arguments: Json) -> _SkillTool:
        name, known = str(arguments.get("name", "")), skills()
        if name not in known:
            names = ", ".join(known) or "none"
            raise ToolError(f"No skill is named {name[:80]}. There are: {names}.", "no such skill")
        return _SkillTool(known[name])

    return ToolSpec(SKILL_TOOL, _DESCRIPTION, _SCHEMA, parse)
