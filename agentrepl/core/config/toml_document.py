"""Reads a TOML file as a person saved it, and finds the line that sets a key."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from agentrepl.core.config.schema import KeyPath, SettingError, quoted
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.encodings import from_bom
from agentrepl.core.runtime.errors import UsageError

MAX_DEPTH = 20
MAX_RULES = 5000  # in one file: each is compiled at the start, and tried at every call
# Each string may be left open, so that no text is searched twice.
_PIECE = (
    r'"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]|\\[^\n])*+"?'
    r"|'[^'\n]*+'?|#[^\n]*+|[][{}.,=\n]"
)
_ESCAPED_LETTER = r"\\(?:u00|U000000|x)[2-7]"
_DEEPER = {"[": 1, "{": 1, "]": -1, "}": -1}

_MAX_BYTES = 1024 * 1024


@frozen
class Document:
    """Holds one settings file as bytes, as text and as values."""

    path: Path
    text: str  # with plain newlines
    values: Mapping[str, Any]
    data: bytes

    def has(self, key: KeyPath) -> bool:
        return _has(self.values, key)

    def place(self, error: SettingError) -> UsageError:
        """Return a setting's error with this file's name and the line in front."""
        line = self._line(error.key)
        if line and error.item:
            following = enumerate(self.text.split("\n")[line - 1 :], line)
            spellings = (quoted(error.item), f"'{error.item}'")
            line = next((n for n, text in following if any(s in text for s in spellings)), line)
        return UsageError(f"{self.path}{f', line {line}' if line else ''}: {error}")

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Add this file and the line to any error that is raised inside."""
        try:
            yield
        except SettingError as error:
            raise self.place(error) from None

    def _line(self, key: KeyPath) -> int | None:
        """Find the line with which a key starts to exist, since tomllib keeps no positions."""
        import tomllib

        if not (key and self.has(key)):
            return None
        if not (spans := _statements_naming(self.text, key)):
            return None

        def is_set_by(last: int) -> bool:
            text = "".join(self.text[start:end] for start, end in spans[: last + 1])
            return _has(tomllib.loads(text), key)

        start, _ = spans[bisect_left(range(len(spans) - 1), True, key=is_set_by)]
        return self.text.count("\n", 0, start) + 1


class TooDeep(Exception):
    """Reports the line at which nesting passes `MAX_DEPTH`."""

    def __init__(self, line: int) -> None:
        self.line = line


def check_rule_count(path: Path, count: int) -> None:
    """Raise `UsageError` if a file may not hold this many rules."""
    if count > MAX_RULES:
        raise UsageError(
            f"{path} may hold {MAX_RULES:,} permission rules, not {count:,}. "
            "Remove some, or join them with *."
        )


def read_document(path: Path) -> Document | None:
    """Parse a TOML file, or return None if there is none. Raises `UsageError` if it is unusable."""
    if (read := read_text(path)) is None:
        return None
    text, data = read
    return Document(path, text, _parse(path, text), data)


def read_text(path: Path) -> tuple[str, bytes] | None:
    """Read a settings file's text, with plain newlines, and its bytes. Raises `UsageError`."""
    try:
        if not (path.exists() or path.is_symlink()):
            return None
        if not path.is_file():
            raise UsageError(f"{path} is not a file, or is a link to none. Mend or remove it.")
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > _MAX_BYTES:
        raise UsageError(f"{path} is over 1 MB, which is too large for settings. Shorten it.")
    return re.sub("\r+\n?", "\n", _decode(path, data)), data


def codec_of(data: bytes) -> str:
    """Choose the codec of a settings file. It leaves a byte order mark in the text."""
    if marked := from_bom(data):
        return marked.codec
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data.find(0), "utf-8")


def statement_ends(text: str) -> list[int]:
    """Return the offset after each statement, blank line and comment. Raises `TooDeep`.

    tomllib takes time and memory by the square of a dotted key's parts, so they are counted here.
    """
    ends, brackets, dots = [], 0, 0
    for piece in re.finditer(_PIECE, text, re.DOTALL):
        mark = text[piece.start()]
        if mark in "\"'#":
            continue
        dots = dots + 1 if mark == "." else 0
        brackets += _DEEPER.get(mark, 0)
        if brackets > MAX_DEPTH or dots >= MAX_DEPTH:
            raise TooDeep(text.count("\n", 0, piece.start()) + 1)
        if mark == "\n" and not brackets:
            ends.append(piece.end())
    return [*ends, len(text)]


def _statements_naming(text: str, key: KeyPath) -> list[tuple[int, int]]:
    """Return the spans of the statements that might set a key, and of their tables' headers.

    Together they are valid TOML, and far quicker to parse than the whole of a large file.
    """
    names = [part for part in key if re.fullmatch(r"[\w-]+", part)]  # others may be escaped
    spans: list[tuple[int, int]] = []
    header, missing = None, names
    for span in pairwise([0, *statement_ends(text)]):
        statement = text[span[0] : span[1]].lstrip()
        is_escaped = "\\" in statement and re.search(_ESCAPED_LETTER, statement)
        if statement.startswith("["):
            header = span
            missing = [] if is_escaped else [name for name in names if name not in statement]
            if not missing or statement.startswith("[["):
                spans.append(span)
                header = None
        elif is_escaped or all(name in statement for name in missing):
            spans += [header, span] if header else [span]
            header = None
    return spans


def _decode(path: Path, data: bytes) -> str:
    try:
        return data.decode(codec_of(data)).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from None


def _parse(path: Path, text: str) -> dict[str, Any]:
    import tomllib

    try:
        statement_ends(text)
        return tomllib.loads(text)
    except TooDeep as error:
        raise UsageError(
            f"{path}, line {error.line}: this is nested past the limit of {MAX_DEPTH} levels."
        ) from None
    except tomllib.TOMLDecodeError as error:
        lines = text.rstrip().split("\n")
        cause, _, where = str(error).rpartition(" (at ")
        match = re.match(r"line (\d+)", where)
        number = min(int(match[1]), len(lines)) if match else len(lines)
        line = lines[number - 1].strip(" \t")
        raise UsageError(
            f"{path}, line {number}: this is not valid TOML. {_cause(cause, line)}\n  {line[:200]}"
        ) from None
    except ValueError:
        raise UsageError(f"{path} has a number that is too long.") from None


def _cause(cause: str, line: str) -> str:
    if line.count('"') % 2 or (line.count("'") % 2 and '"' not in line):
        return "A quote is not closed."
    if unseen := next((each for each in line if each != "\t" and not each.isprintable()), ""):
        return f"The line has the invisible character U+{ord(unseen):04X}. Type it again."
    if cause == "Invalid value":
        return 'Text goes in straight quotes, as in "dark"; true and false are in lower case.'
    if re.match(r"\[[^\"']*[*?]", line):
        return 'A glob goes in quotes, as in [tools."mcp__*"].'
    return f"{cause}."


def _has(values: object, key: KeyPath) -> bool:
    if not key:
        return True
    return isinstance(values, Mapping) and key[0] in values and _has(values[key[0]], key[1:])
