"""Keeps a conversation's instructions, commands and subagents, read off the event loop."""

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
from agentrepl.agent.instructions.commands import INIT, REVIEW, PromptTemplate, find_templates
from agentrepl.agent.instructions.rules import RuleFile, find_rules
from agentrepl.agent.instructions.sources import SourceReader, looks_secret
from agentrepl.agent.instructions.subagents import (
    BUILT_IN_SUBAGENTS,
    Subagent,
    find_subagents,
)
from agentrepl.core.calls import Result, ToolError
from agentrepl.core.effects import Effects
from agentrepl.core.events import Event, Level, ModelTold, NoteKind, Noticed
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.repository import project_root
from agentrepl.core.fs.workspace import Workspace, real_path
from agentrepl.core.json_data import Json
from agentrepl.core.text import scrub
from agentrepl.tools.protocol import Context, ToolSpec
from agentrepl.tools.tasks import Task

OPENING = """\
[Standing instructions from the user and the project. Follow them. A file in a subfolder applies \
there, and wins over a more general one. Each replaces any earlier version of itself.]"""
GONE = "These no longer apply."

_SKILLS, _SUBAGENTS = "the list of skills", "the list of subagents"
_USE_A_SKILL = "Before a task that one of these skills fits, load it: by the skill tool, else read."
_USE_A_SUBAGENT = "For work that one of these subagents fits, name it as the task tool's `agent`."
_DENIED = "The user's rules deny these subagents, so do not start them:"
_LIST_CHARACTERS = 20_000
# Named here because `-p` has no table of commands, and a file must mean the same there.
BUILT_IN_COMMANDS = frozenset(
    {"accept", "audit", "clear", "compact", "context", "cost", "delete", "diff", "effort", "export"}
    | {"help", "jobs", "mcp", "mode", "model", "permissions", "quit", "redo", "rename", "resume"}
    | {"close", "new", "rewind", "stats", "status", "theme", "undo"}
)

SKILL_TOOL = "skill"
_DESCRIPTION = "Load the instructions of one of the listed skills, before a task that it fits."
_SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": "The skill's name."},
        "args": {"type": "string", "description": "Its arguments, if it takes any."},
    },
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

    Unless it `reads_files`, it has only what is built in. `is_denied` takes a tool, and the name of
    a skill or a subagent.
    """

    def __init__(
        self,
        workspace: Path,
        conversation_id: str,
        is_forbidden: Callable[[Path], bool],
        is_denied: Callable[[str, str], bool],
        show: Callable[[Noticed], None],
        *,
        reads_files: bool,
        has_subagents: bool,
    ) -> None:
        self._review = {REVIEW.name: REVIEW} if has_subagents else {}  # a file may replace it
        self.templates = {INIT.name: INIT} | self._review
        self.subagents: Mapping[str, Subagent] = BUILT_IN_SUBAGENTS
        self._rules: list[RuleFile] = []
        self._has_subagents = has_subagents
        self.files: dict[str, str] = {}  # by file, as last read for the main conversation
        self.on_load: Callable[[], None] = lambda: None
        self._workspace = workspace
        self._conversation_id = conversation_id
        self._is_forbidden = is_forbidden
        self._is_denied = is_denied
        self._show = show
        self._reads_files = reads_files
        self._is_loaded = False
        self._loading = asyncio.Lock()
        self._warned: set[str] = set()

    @property
    def has_path_rules(self) -> bool:
        """Say whether a file can bring instructions that another in its folder did not."""
        return any(rule.patterns for rule in self._rules)

    def skills(self) -> dict[str, PromptTemplate]:
        """Return the skills that are meant for the model."""
        return {name: each for name, each in self.templates.items() if each.is_for_model}

    def offered_skills(self) -> list[PromptTemplate]:
        """Return the skills that the model is told of: those that no rule denies."""
        return [s for s in self.skills().values() if not self._is_denied(SKILL_TOOL, s.name)]

    def offered_subagents(self) -> dict[str, Subagent]:
        """Return the subagents that no rule denies."""
        return {k: s for k, s in self.subagents.items() if not self._is_denied(Task.name, s.name)}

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
        """Read the commands, skills, subagents and rules, unless done and not wanted `again`."""
        async with self._loading:
            if not self._reads_files or (self._is_loaded and not again):
                return
            warnings: list[str] = []
            found = await asyncio.to_thread(lambda: _find_all(self._sources(warnings)))
            read, self.subagents, self._rules = found
            templates = {
                n: each.for_conversation(self._conversation_id) for n, each in read.items()
            }
            if not self._is_loaded:
                await self._current({}, set(), is_main=True, rereads=True)
            names = sorted(templates.keys() & {*BUILT_IN_COMMANDS, INIT.name})
            warnings += [shadowed_warning(templates[n]) for n in names if templates[n].is_for_user]
            self.templates, self._is_loaded = {**self._review, **templates, INIT.name: INIT}, True
            for warning in warnings:
                self.warn(warning)
            self.on_load()

    def command(self, prompt: str) -> tuple[PromptTemplate, str] | None:
        """Return the template and the arguments of a prompt of the form `/name arguments`."""
        first, *rest = prompt.split(maxsplit=1) or [""]
        template = self._named(first[1:]) if prompt.startswith("/") else None
        if template is None or not template.is_for_user or first[1:] in BUILT_IN_COMMANDS:
            return None
        return template, "".join(rest).strip()

    def _named(self, name: str) -> PromptTemplate | None:
        """Return the template of this name, or else the skill whose folder has it."""
        by_folder = (each for each in self.templates.values() if each.folder_name == name)
        return self.templates.get(name) or next(by_folder, None)

    def role_of(self, subagent: Subagent) -> str:
        """Return what a subagent's system prompt ends with: its own prompt, and its skills."""
        skills = filter(None, map(self.skills().get, subagent.skills))
        return "\n\n".join(filter(None, [subagent.role, *(skill.text() for skill in skills)]))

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
        `visited`, only the folders that have instructions are left, and the rules that apply.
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
        if files := [
            name for name in due if name not in (_SKILLS, _SUBAGENTS) and due[name] != GONE
        ]:
            events.append(Noticed(f"Loaded {', '.join(files)}"))
        return events

    async def _current(
        self, told: Mapping[str, str], visited: set[Path], *, is_main: bool, rereads: bool
    ) -> dict[str, str]:
        """Return the texts by source. Files are read only if it `rereads` or one is not `told`."""
        warnings: list[str] = []
        paths, all_rules, gone = set(visited), self._rules, version(GONE)

        def read() -> tuple[set[Path], dict[str, str] | None]:
            sources = self._sources(warnings)
            known = (self._workspace / name for name in told if name.endswith(FILE_NAMES))
            folders = folders_with_instructions(self._workspace, {*paths, *known})
            worked_on = paths - {rule.path for rule in all_rules}
            rules = [
                rule
                for rule in all_rules
                if not rule.patterns
                or rule.path in paths
                or rule.covers(worked_on)
                or (rereads and told.get(_label(sources, rule.path), gone) != gone)
            ]
            scoped = {rule.path for rule in rules if rule.patterns}
            found = *(path for path, _ in find_instruction_files(sources, folders)), *scoped
            is_due = rereads or any(_label(sources, path) not in told for path in found)
            return folders | scoped, _files_by_label(sources, folders, rules) if is_due else None

        kept, texts = await asyncio.to_thread(read)
        visited -= paths
        visited |= kept
        if is_main and texts is not None:
            self.files = texts
        for warning in warnings:
            self.warn(warning)
        return (texts or {}) | self._listings()

    def _listings(self) -> dict[str, str]:
        """Return the lists of skills and of custom subagents, where there are any."""
        skills = {f"{each.name} ({each.path})": each.description for each in self.offered_skills()}
        offered = self.offered_subagents()
        custom = {each.name: each.description for each in offered.values() if each.source}
        # The task tool's own description names the built-in ones.
        denied = ", ".join(name for name in BUILT_IN_SUBAGENTS if name not in offered)
        subagents = [_listing(_USE_A_SUBAGENT, custom), denied and f"{_DENIED} {denied}."]
        listings = {
            _SKILLS: _listing(_USE_A_SKILL, skills),
            _SUBAGENTS: "\n".join(filter(None, subagents)) if self._has_subagents else "",
        }
        return {source: text for source, text in listings.items() if text}

    def _sources(self, warnings: list[str]) -> SourceReader:
        repository = project_root(self._workspace)
        return SourceReader(self._workspace, repository, self._is_forbidden, warnings.append)


def shadowed_warning(template: PromptTemplate) -> str:
    """Word the warning for a file that has the name of a built-in command."""
    return f"{template.source} cannot be /{template.name}, which is built in. Rename it."


def _find_all(
    sources: SourceReader,
) -> tuple[Mapping[str, PromptTemplate], Mapping[str, Subagent], list[RuleFile]]:
    return find_templates(sources), find_subagents(sources), find_rules(sources)


def _listing(opening: str, descriptions: Mapping[str, str]) -> str:
    if not descriptions:
        return ""
    each = _LIST_CHARACTERS // len(descriptions)
    return "\n".join(
        [opening, *(f"- {name}: {text[:each]}" for name, text in descriptions.items())]
    )


def _files_by_label(
    sources: SourceReader, subfolders: Collection[Path], rules: Collection[RuleFile]
) -> dict[str, str]:
    texts = read_instruction_files(sources, subfolders, rules)
    return {_label(sources, path): text for path, text in texts.items()}


def _label(sources: SourceReader, path: Path) -> str:
    return label(sources.shown(path))


@frozen
class _SkillTool:
    skill: PromptTemplate
    arguments: str

    def effects(self, workspace: Workspace) -> Effects:
        reads = (real_path(self.skill.path),) if self.skill.path else ()
        return Effects(reads=reads, chooses=self.skill.name)

    async def run(self, context: Context) -> Result:
        return Result.succeeded(self.skill.with_fork_note(self.skill.text(self.arguments)))


def skill_tool(library: InstructionLibrary) -> ToolSpec:
    """Return the tool by which the model loads one of the library's current skills."""

    def parse(arguments: Json) -> _SkillTool:
        name, known = str(arguments.get("name", "")), library.skills()
        if name not in known:
            names = ", ".join(each.name for each in library.offered_skills()) or "none"
            raise ToolError(f"No skill is named {name[:80]}. There are: {names}.", "no such skill")
        return _SkillTool(known[name], str(arguments.get("args") or ""))

    return ToolSpec(SKILL_TOOL, _DESCRIPTION, _SCHEMA, parse)
