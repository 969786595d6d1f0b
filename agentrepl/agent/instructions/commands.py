"""Finds custom commands and skills: markdown that is sent when it is asked for by name."""

import re
import shlex
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path

from attrs import evolve

from agentrepl.agent.instructions.sources import SourceFile, SourceReader, is_name
from agentrepl.core.config.command_trust import is_trusted
from agentrepl.core.config.markdown_files import UnusableFile
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import real_path
from agentrepl.core.regex import lazy_regex
from agentrepl.core.review import REVIEWER
from agentrepl.tools.tasks import GENERAL_SUBAGENT

_DESCRIPTION_CHARACTERS = 1536
_NOT_FOR_MODEL, _FOR_USER = "disable-model-invocation", "user-invocable"
_UNENFORCED_KEYS = ("tools", "hooks", "permission-mode")
# "$1.50" and "$10" are prices.
_PLACEHOLDER = lazy_regex(
    r"(?P<escape>\\?)\$(?:ARGUMENTS\[(?P<index>\d{1,3})\]|(?P<digit>\d)(?!\d|[.,]\d)"
    r"|\{(?P<variable>CLAUDE_[A-Z_]+)\}|(?P<name>[A-Za-z_]\w*))",
    re.ASCII,
)
_SHELL_LINE = lazy_regex(
    r"^[ \t]*```![ \t]*\n(.*?)(?:\n[ \t]*```[ \t]*$|\Z)|(?<!\S)!`([^`\n]+)`",
    re.MULTILINE | re.DOTALL,
)
_NOT_RUN = "[The commands marked with ! above were not run. Run those that you need yourself.]"
_FORK = """\
[Do not follow the instructions below yourself. Hand them, word for word and with the output of \
their commands, to one call of the task tool with `agent` set to "{}", and pass on its report. \
Only if you have no such tool or subagent, follow them.]"""

_Spell = Callable[[str, list[str], int], str]  # of a value, its words and its place in the text


@frozen
class PromptTemplate:
    """Holds a custom command or a skill. Only a skill has a `folder`."""

    name: str
    description: str
    body: str
    path: Path | None = None  # None for one that is built in
    source: str = ""  # the path as it is shown
    hint: str = ""
    folder: Path | None = None  # a skill's, resolved
    is_for_model: bool = False
    is_for_user: bool = True
    project: Path | None = None  # the folder that holds its `.claude`, or else the workspace
    argument_names: tuple[str, ...] = ()
    model: str = ""
    effort: str = ""
    subagent: str = ""  # that it is to be handed to, for `context: fork`
    allowed: tuple[str, ...] = ()  # rules for the turn in which the user sends it
    is_trusted: bool = False  # without which `allowed` allows nothing
    denied: tuple[str, ...] = ()
    unenforced: tuple[str, ...] = ()  # keys of its front matter
    ignored: tuple[str, ...] = ()

    @property
    def folder_name(self) -> str | None:
        """Return the name of a skill's folder, by which the user can send it too."""
        return self.path.parent.name if self.folder and self.path else None

    @property
    def has_shell_lines(self) -> bool:
        return _SHELL_LINE.search(self.body) is not None

    def text(self, arguments: str = "", *, runs_shell_lines: bool = False) -> str:
        """Return the body as it is sent, with the arguments filled in."""
        filled, has_taken = self._fill(self.body, arguments, lambda value, *_: value)
        parts = [filled]
        if arguments and not has_taken:
            parts.append(f"Arguments: {arguments}")
        if self.has_shell_lines and not runs_shell_lines:
            parts.append(_NOT_RUN)
        if self.folder:
            parts.append(f"[This skill's files are in {self.folder}, and its paths start there.]")
        return "\n\n".join(parts)

    def for_conversation(self, conversation_id: str) -> "PromptTemplate":
        return evolve(self, body=self.body.replace("${CLAUDE_SESSION_ID}", conversation_id))

    def with_fork_note(self, text: str) -> str:
        """Put before its `text` the request to hand that to a subagent, for `context: fork`."""
        return f"{_FORK.format(self.subagent)}\n\n{text}" if self.subagent else text

    def shell_lines(self, arguments: str = "") -> list[str]:
        """Return the commands marked with `!`. An argument is quoted, and so cannot add one."""
        lines = (block or inline for block, inline in _SHELL_LINE.findall(self.body))
        filled = (self._fill(line, arguments, _shell_speller(line))[0].strip() for line in lines)
        return list(filter(None, filled))

    def with_folders(self, rule: str) -> str:
        """Return one of its rules with the variables for folders filled in."""
        return _PLACEHOLDER.sub(lambda found: self._folder(found["variable"]) or found[0], rule)

    def _folder(self, variable: str | None) -> str:
        folders = {"CLAUDE_SKILL_DIR": self.folder, "CLAUDE_PROJECT_DIR": self.project}
        return str(folders.get(variable or "") or "")

    def _fill(self, text: str, arguments: str, spell: _Spell) -> tuple[str, bool]:
        """Replace the placeholders, and say whether any of them stood for an argument."""
        words, has_taken, first = _words(arguments), False, _first_number(self.body)

        def replace(found: re.Match[str]) -> str:
            nonlocal has_taken
            name, number = found["name"], found["index"] or found["digit"]
            if name in self.argument_names:
                chosen = words[self.argument_names.index(name) :][:1]
            elif name == "ARGUMENTS" or number:
                chosen = words[max(0, int(number) - first) :][:1] if number else words
            elif folder := self._folder(found["variable"]):
                chosen = [folder]
            else:
                return found[0]
            if found["escape"]:
                return found[0][1:]
            if found["digit"] and not chosen and (self.folder or not words or not first):
                return found[0]  # it is more likely to be part of a script
            has_taken |= not found["variable"]
            value = arguments if name == "ARGUMENTS" else "".join(chosen)
            return spell(value, chosen, found.start())

        return _PLACEHOLDER.sub(replace, text), has_taken


@lru_cache(maxsize=1)  # it is wanted again for each shell line
def _first_number(body: str) -> int:
    """Return the number by which a body means the first argument."""
    placeholders = (each for each in _PLACEHOLDER.finditer(body) if not each["escape"])
    return 0 if any(each["index"] or each["digit"] == "0" for each in placeholders) else 1


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError:  # an apostrophe
        return arguments.split()


def _shell_speller(line: str) -> _Spell:
    """Return a function that quotes a value for its place in a shell command."""
    quotes, quote, is_escaped = [], "", False
    for character in line:
        quotes.append(quote)
        if not is_escaped and character in (quote or "'\""):
            quote = "" if quote else character
        is_escaped = character == "\\" and quote != "'" and not is_escaped

    def spell(value: str, words: list[str], at: int) -> str:
        if quotes[at] == '"':
            return re.sub(r'[\\$`"]', r"\\\g<0>", value)
        return value.replace("'", r"'\''") if quotes[at] else shlex.join(words)

    return spell


INIT = PromptTemplate(
    "init",
    "have the model write or improve AGENTS.md",
    """\
Write AGENTS.md at the root of this project, for a coding agent that has never seen it. If there \
is one, improve it, and keep what is still true. AGENTS.md is read in place of a CLAUDE.md beside \
it, so if that one says anything of its own, import it with a line `@CLAUDE.md`.

Look first: the README, the build and CI files, rules written for other agents, and enough code \
to see how it fits together. Then put down:
- the exact commands to build, lint and test, and to run a single test
- the design, where it takes several files to see it
- conventions and traps that a newcomer would get wrong

Keep it under about 60 lines. Leave out general advice, lists of files, and whatever you did not \
find in the project.""",
)
REVIEW = PromptTemplate(
    "review",
    "have a subagent review the changes; its findings become comments",
    f"""\
Have the changes reviewed by one call of the task tool, with `agent` set to "{REVIEWER}". Tell it \
what the changes are meant to do, and which files and parts this conversation has changed. If it \
has changed none, point it to the uncommitted changes, or else to this branch's commits. Any \
arguments below say what to review, or what to look for.

Then list its findings briefly, each with its `path:line`, and say if you think one is wrong. \
Change nothing: the user will choose what to fix.""",
)


def find_templates(sources: SourceReader) -> Mapping[str, PromptTemplate]:
    """Read every command and skill, by name.

    Of two with one name, the nearer to the workspace wins, and the user's own come last.
    """
    templates: dict[str, PromptTemplate] = {}
    for each in sources.parse_all(["skills", "commands"], lambda f: _parse(f, sources.workspace)):
        templates.setdefault(each.name, each)
    sources.warn_unenforced(
        (f"`{key}`", each.source) for each in templates.values() for key in each.unenforced
    )
    sources.warn_ignored(
        (part, each.source) for each in templates.values() for part in each.ignored
    )
    return templates


def _parse(file: SourceFile, workspace: Path) -> PromptTemplate:
    front, names = file.front, file.path.relative_to(file.place / file.kind).with_suffix("").parts
    folder = real_path(file.path.parent) if file.kind == "skills" else None
    name = ":".join(names)
    if folder:
        name = front.text("name") if is_name(front.text("name")) else names[0]
        if file.within and not folder.is_relative_to(file.within):
            raise UnusableFile("its folder leads outside the repository")
    if not is_name(name):
        raise UnusableFile("a name cannot have a space")
    if not file.body:
        raise UnusableFile("it has no text")
    for key in (_NOT_FOR_MODEL, "disallowed-tools"):
        front.check_spelling(key)
    description = front.text("description") or file.body.partition("\n")[0].lstrip("# ")
    description = f"{description} {front.text('when-to-use')}".rstrip()
    is_hidden = front.switch(_NOT_FOR_MODEL, default=False)
    allowed = tuple(front.items("allowed-tools"))
    return PromptTemplate(
        name,
        description[:_DESCRIPTION_CHARACTERS],
        file.body,
        file.path,
        file.shown,
        front.text("argument-hint"),
        folder,
        is_for_model=bool(folder) and not is_hidden,
        is_for_user=front.switch(_FOR_USER, default=True),
        project=file.place.parent if file.within else workspace,
        argument_names=tuple(
            re.findall(r"name: (\w+)", front.text("arguments")) or front.items("arguments")
        ),
        model=front.text("model"),
        effort=front.effort,
        subagent=(front.text("agent") or GENERAL_SUBAGENT) * (front.text("context") == "fork"),
        allowed=allowed,
        is_trusted=bool(allowed) and is_trusted(file.place, file.text),
        denied=tuple(front.items("disallowed-tools")),
        unenforced=tuple(key for key in _UNENFORCED_KEYS if front.text(key)),
        ignored=front.effort_problems,
    )
