"""The `key: value` lines at the top of a markdown file.

A YAML parser would refuse much of what people write there, such as `argument-hint: [a] [b]` or a
description with a colon in it. Every value that is used here is a line of text.
"""

import re
from collections.abc import Mapping

from agentrepl.instructions.sources import Unusable

_BLOCK = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_ENTRY = re.compile(r"([\w.-]+)[ \t]*:(.*)")
_FOLDED = re.compile(r"^[>|][+-]?\d?(\s|$)")
_COMMENT = re.compile(r"(^|\s)#.*")
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+') #.*""")  # and then a comment
_PROSE_KEYS = ("description", "argument-hint")  # in which "fix #12" is meant as it is written
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "off", "0"), False
)


def split(text: str) -> tuple[dict[str, str], str]:
    """The values and the body. Raises `Unusable`."""
    if text.partition("\n")[0].rstrip() != "---":
        return {}, text.strip()
    if not (block := _BLOCK.match(text)):
        raise Unusable("its front matter has no closing ---")
    values: dict[str, str] = {}
    key = ""
    for number, line in enumerate(block[1].split("\n"), 2):
        if entry := _ENTRY.fullmatch(line):
            key = re.sub(r"_|(?<=[a-z])(?=[A-Z])", "-", entry[1]).lower()
            values[key] = _uncommented(key, entry[2])
        elif key and line.startswith((" ", "\t", "- ")):
            values[key] += f" {_uncommented(key, line)}"
        elif line.strip() and not line.lstrip().startswith("#"):
            raise Unusable(f"line {number} should be `key: value`")
    return {key: _scalar(value) for key, value in values.items()}, text[block.end() :].strip()


def boolean(values: Mapping[str, str], key: str, *, default: bool) -> bool:
    """Read a switch in any of YAML's spellings. Raises `Unusable` rather than guess at another."""
    if (value := _BOOLEANS.get(values.get(key, str(default)).lower())) is None:
        raise Unusable(f"`{key}` should be true or false")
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
