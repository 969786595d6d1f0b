"""Finds custom commands and skills: markdown that is sent when it is asked for by name."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from agentrepl.agent.instructions.sources import SourceReader, UnusableFile, real_path, user_folders
from agentrepl.core.config.schema import nearest
from agentrepl.core.frozen import frozen

_BLOCK = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_ENTRY = re.compile(r"([\w.-]+)[ \t]*:(.*)")
_FOLDED = re.compile(r"^[>|][+-]?\d?(\s|$)")
_COMMENT = re.compile(r"(^|\s)#.*")
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+') #.*""")  # and then a comment
_PROSE_KEYS = ("description", "argument-hint")  # in which "fix #12" is meant as it is written
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "off", "0"), False
)

_PROJECT_FOLDERS = (".agentrepl", ".agents", ".claude")
_MAX_IN_A_FOLDER = 200
_MAX_DEPTH = 3
_DESCRIPTION_CHARACTERS = 1024
_NAME = re.compile(r"[A-Za-z0-9][\w:-]{0,63}")
_PLACEHOLDER = re.compile(r"\$(ARGUMENTS\b|[1-9](?!\d|[.,]\d))")
_SHELL_LINE = re.compile(r"!`|^```!", re.MULTILINE)
_NOT_FOR_MODEL, _FOR_USER = "disable-model-invocation", "user-invocable"
_LIMITING_KEYS = ("allowed-tools", "disallowed-tools", "tools", "hooks", "permission-mode")
_MAX_NAMED = 3
_NOT_RUN = "[The commands marked with ! above were not run. Run those that you need yourself.]"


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
    ignored_limits: tuple[str, ...] = ()  # keys of its front matter

    def text(self, arguments: str = "") -> str:
        """Return the body as it is sent, with the arguments filled in."""
        try:
            words = shlex.split(arguments)
        except ValueError:  # an apostrophe
            words = arguments.split()
        values = {"ARGUMENTS": arguments} | {str(n): word for n, word in enumerate(words, 1)}
        # In a skill, a $1 that is given nothing is more likely to be part of a script.
        filled = _PLACEHOLDER.sub(
            lambda found: values.get(found[1], found[0] if self.folder else ""), self.body
        )
        parts = [filled]
        if arguments and not _PLACEHOLDER.search(self.body):
            parts.append(f"Arguments: {arguments}")
        if _SHELL_LINE.search(self.body):
            parts.append(_NOT_RUN)
        if self.folder:
            parts.append(f"[This skill's files are in {self.folder}, and its paths start there.]")
        return "\n\n".join(parts)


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


def find_templates(sources: SourceReader) -> dict[str, PromptTemplate]:
    """Read every command and skill, by name.

    Of two with one name, the nearer to the workspace wins, and the user's own come last.
    """
    own = user_folders()
    places: list[tuple[Path, Path | None]] = [
        (folder / name, sources.repository)
        for folder in reversed(sources.project_folders)
        for name in _PROJECT_FOLDERS
        if folder / name not in own
    ]
    templates: dict[str, PromptTemplate] = {}
    for place, within in [*places, *((folder, None) for folder in own)]:
        for path in _files(sources, place):
            try:
                template = _read(sources, path, place, within)
            except UnusableFile as why:
                sources.leave_out(path, why)
            else:
                templates.setdefault(template.name, template)
    for notice in _ignored_limits(templates.values()):
        sources.warn(notice)
    return templates


def _ignored_limits(templates: Iterable[PromptTemplate]) -> Iterator[str]:
    """Word one notice for each limiting key, however many files have it."""
    files: dict[str, list[str]] = {}
    for template in templates:
        for key in template.ignored_limits:
            files.setdefault(key, []).append(template.source)
    for key, names in files.items():
        more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
        yield (
            f"`{key}` limits nothing in {', '.join(names[:_MAX_NAMED])}{more}. "
            "To forbid a tool, add a deny rule."
        )


def _files(sources: SourceReader, place: Path) -> Iterator[Path]:
    skills = (folder / "SKILL.md" for folder in _entries(place / "skills"))
    for found in (filter(os.path.lexists, skills), _markdown(place / "commands", _MAX_DEPTH)):
        yield from islice(found, _MAX_IN_A_FOLDER)
        if extra := next(found, None):
            sources.leave_out(extra, f"so is all after the first {_MAX_IN_A_FOLDER} there")


def _markdown(folder: Path, depth: int) -> Iterator[Path]:
    for path in _entries(folder):
        if path.suffix == ".md":
            yield path
        elif depth and os.path.isdir(path):
            yield from _markdown(path, depth - 1)


def _entries(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]
    except OSError:
        return []


def _read(sources: SourceReader, path: Path, place: Path, within: Path | None) -> PromptTemplate:
    values, body = split_front_matter(sources.read(path, within))
    kind, *names = path.relative_to(place).with_suffix("").parts
    folder = real_path(path.parent) if kind == "skills" else None
    name = ":".join(names)
    if folder:
        name = values["name"] if _NAME.fullmatch(values.get("name", "")) else names[0]
        if within and not folder.is_relative_to(within):
            raise UnusableFile("its folder leads outside the repository")
        if not values.get("description"):
            raise UnusableFile("a skill needs a `description` in its front matter")
    if not _NAME.fullmatch(name):
        raise UnusableFile("a name is made of letters, digits, - and _")
    if not body:
        raise UnusableFile("it has no text")
    _check_spelling(values)
    is_hidden = _boolean(values, _NOT_FOR_MODEL, default=False)
    description = values.get("description") or body.partition("\n")[0].lstrip("# ")
    return PromptTemplate(
        name,
        description[:_DESCRIPTION_CHARACTERS],
        body,
        path,
        sources.shown(path),
        values.get("argument-hint", ""),
        folder,
        is_for_model=bool(folder) and not is_hidden,
        is_for_user=_boolean(values, _FOR_USER, default=True),
        ignored_limits=tuple(key for key in _LIMITING_KEYS if values.get(key)),
    )


def _check_spelling(values: Mapping[str, str]) -> None:
    """Refuse a file in which a slip would offer the model what its author meant to withhold."""
    if _NOT_FOR_MODEL in values:
        return
    for key, value in values.items():
        if key.startswith("d") and key != "description" and nearest(key, [_NOT_FOR_MODEL], 0.8):
            raise UnusableFile(f"`{key}` should be spelled `{_NOT_FOR_MODEL}`")
        if re.search(rf"(^| ){_NOT_FOR_MODEL}: true( |$)", value):
            raise UnusableFile(f"`{_NOT_FOR_MODEL}` should start its line, with no indent")


def split_front_matter(text: str) -> tuple[dict[str, str], str]:
    """Return the values of a file's front matter, and its body. Raises `UnusableFile`."""
    if text.partition("\n")[0].rstrip() != "---":
        return {}, text.strip()
    if not (block := _BLOCK.match(text)):
        raise UnusableFile("its front matter has no closing ---")
    values: dict[str, str] = {}
    key = ""
    for number, line in enumerate(block[1].split("\n"), 2):
        if entry := _ENTRY.fullmatch(line):
            key = re.sub(r"_|(?<=[a-z])(?=[A-Z])", "-", entry[1]).lower()
            values[key] = _uncommented(key, entry[2])
        elif key and line.startswith((" ", "\t", "- ")):
            values[key] += f" {_uncommented(key, line)}"
        elif line.strip() and not line.lstrip().startswith("#"):
            raise UnusableFile(f"line {number} should be `key: value`")
    return {key: _scalar(value) for key, value in values.items()}, text[block.end() :].strip()


def _boolean(values: Mapping[str, str], key: str, *, default: bool) -> bool:
    """Read a switch in any of YAML's spellings. Raises `UnusableFile` rather than guess."""
    if (value := _BOOLEANS.get(values.get(key, str(default)).lower())) is None:
        raise UnusableFile(f"`{key}` should be true or false")
    return value


def _uncommented(key: str, text: str) -> str:
    return text if key in _PROSE_KEYS else _COMMENT.sub("", text)


def _scalar(value: str) -> str:
    value = _FOLDED.sub("", " ".join(value.split()))
    if quoted := _QUOTED.fullmatch(value):
        value = quoted[1]
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return value[1:-1].replace("''" if value[0] == "'" else '\\"', value[0])
    return value
