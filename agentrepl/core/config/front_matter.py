"""Parses the `key: value` block at the top of a command, skill, subagent or rule.

It looks like YAML, but Claude Code accepts much that YAML does not, and files rely on that:
`argument-hint: [a] [b]`, `paths: **/*.ts`, or a description with colons and unindented lines.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from agentrepl.core.config.markdown_files import UnusableFile
from agentrepl.core.config.schema import nearest
from agentrepl.core.config.settings import Effort
from agentrepl.core.frozen import frozen
from agentrepl.core.regex import lazy_regex

_BLOCK = lazy_regex(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_ENTRY = lazy_regex(r"([\w.-]+)[ \t]*:(.*)")
_EXAMPLE = lazy_regex(r"(Context|Examples?|[Uu]ser|[Aa]ssistant|[Cc]ommentary):")
_FOLDED = lazy_regex(r"^[>|][+-]?\d?(\s|$)")
_COMMENT = lazy_regex(r"(^|\s)#.*")
_QUOTED = lazy_regex(r"""("(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+') #.*""")  # and then a comment
_PROSE_KEYS = ("description", "argument-hint")  # in which "fix #12" is meant as it is written
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "off", "0"), False
)


@frozen
class FrontMatter:
    """Holds the lines of each key. `allowedTools` and `allowed_tools` are `allowed-tools`."""

    lines: Mapping[str, Sequence[str]]

    @property
    def effort(self) -> str:
        """Return the `effort`, or "" if there is none that is known."""
        return effort if (effort := self.text("effort").lower()) in get_args(Effort) else ""

    @property
    def effort_problems(self) -> tuple[str, ...]:
        is_fine = self.effort or self.text("effort") in ("", "inherit", "auto")
        return () if is_fine else (f"`effort`, which is one of {', '.join(get_args(Effort))}",)

    def text(self, key: str) -> str:
        """Return a value as one line without its quotes, or "" if there is none."""
        value = _FOLDED.sub("", " ".join(" ".join(self.lines.get(key, ())).split()))
        return _unquoted(quoted[1] if (quoted := _QUOTED.fullmatch(value)) else value)

    def items(self, key: str, separators: str = ", \t") -> list[str]:
        """Return a list, written with dashes, in brackets, or as one text with separators."""
        lines = (re.sub(r"^\s*- ", "", line).strip() for line in self.lines.get(key, ()))
        value = _FOLDED.sub("", "\n".join(lines).strip())
        if value.startswith("[") and value.endswith("]"):
            value = value[1:-1]
        return [
            item
            for part in split_items(value, f"{separators}\n")
            for item in split_items(_unquoted(part), separators)
        ]

    def switch(self, key: str, *, default: bool) -> bool:
        """Read a switch in any of YAML's spellings. Raises `UnusableFile` rather than guess."""
        if key not in self.lines:
            return default
        if (value := _BOOLEANS.get(self.text(key).lower())) is None:
            raise UnusableFile(f"`{key}` should be true or false")
        return value

    def check_spelling(self, key: str) -> None:
        """Raise `UnusableFile` if a slip has lost a key by which the author withholds something."""
        if key in self.lines:
            return
        for other, lines in self.lines.items():
            if other[:1] == key[:1] and nearest(other, [key], 0.8):
                raise UnusableFile(f"`{other}` should be spelled `{key}`")
            if any(re.match(rf"\s*{key}(:| true)", line) for line in lines[1:]):
                raise UnusableFile(f"`{key}:` should start its line, with no indent")


def split_front_matter(text: str) -> tuple[FrontMatter, str]:
    """Return a file's front matter and its body. Raises `UnusableFile`."""
    text = text.lstrip()
    if text.partition("\n")[0].rstrip() != "---":
        return FrontMatter({}), text.strip()
    if not (block := _BLOCK.match(text)):
        raise UnusableFile("its front matter has no closing ---")
    values: dict[str, list[str]] = {}
    key = ""
    for number, line in enumerate(block[1].split("\n"), 2):
        is_prose = key == "description"
        if (entry := _ENTRY.fullmatch(line)) and not (is_prose and _EXAMPLE.match(line)):
            key = re.sub(r"_|(?<=[a-z])(?=[A-Z])", "-", entry[1]).lower()
            values[key] = [_uncommented(key, entry[2])]
        elif not line.strip() or line.startswith("#"):
            continue
        elif key and (is_prose or line[0] in " \t-]" or values[key][0].strip().startswith("[")):
            values[key].append(_uncommented(key, line))
        elif not line.lstrip().startswith("#"):
            raise UnusableFile(f"line {number} should be `key: value`")
    return FrontMatter(values), text[block.end() :].strip()


def _uncommented(key: str, text: str) -> str:
    return text if key in _PROSE_KEYS else _COMMENT.sub("", text)


def _unquoted(value: str) -> str:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return value[1:-1].replace("''" if value[0] == "'" else '\\"', value[0])
    return value


def split_items(text: str, separators: str) -> Iterator[str]:
    """Split at each separator that is outside brackets, and outside an item's own quotes."""
    start, depth, quote = 0, 0, ""
    for at, character in enumerate(text):
        if quote:
            quote = "" if character == quote and text[at - 1] != "\\" else quote
        elif at == start and character.isspace():
            start += 1
        elif at == start and character in "'\"":
            quote = character
        elif character in "({":
            depth += 1
        elif character in ")}":
            depth = max(0, depth - 1)
        elif character in separators and (not depth or character == "\n"):
            yield from filter(None, [text[start:at].strip()])
            start, depth = at + 1, 0
    yield from filter(None, [text[start:].strip()])
