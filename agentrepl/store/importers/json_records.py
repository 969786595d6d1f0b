"""This module splits text into JSON records as it arrives: one a line, or a document's messages."""

import json
import re
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

from agentrepl.core.json_data import finite_or_none, nests_deeper

PIECE_BYTES = 256 * 1024
MAX_BYTES = 1024**3  # after decompression
MAX_RECORD_CHARS = 64 * 1024**2
MAX_DEPTH = 200
MAX_RECORDS_TO_DETECT = 1_000

_SHORTEN = "Remove it from a copy of the log, and open the copy."
TOO_LARGE = "it is larger than the limit of 1 GB. Open a part of it, such as `tail -n 50000` gives."
TOO_LONG = f"it has a line or record longer than the limit of 64 MB. {_SHORTEN}"
TOO_DEEP = f"it has a record nested deeper than the limit of {MAX_DEPTH} levels. {_SHORTEN}"
WHAT_OPENS = (
    "Give a log of agentrepl, Claude Code, Codex, Gemini CLI or pi, or an array of Anthropic "
    "messages; `agentrepl view` alone lists the logs that it can find."
)


class Unreadable(Exception):
    """Signals a log that cannot be read.

    Its text gives the cause and the next step. The reader adds the file's name.
    """


class Record(NamedTuple):
    value: Any  # None where the text was damaged
    digest: int


_JSON = json.JSONDecoder(parse_float=finite_or_none, parse_constant=finite_or_none)
_BLANK = " \t\n\0\ufeff\x1a,"
_NOT_BLANK = re.compile(f"[^{_BLANK}]")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_MESSAGE_START = re.compile(r'\{\s*"(?:role|id)"|(?<=\n)\{')
_LONGEST_TOKEN = 12  # an escaped surrogate pair

# A parser yields None to ask for more text.
_Parser = Generator[Record | None, None, Any]


class RecordSplitter:
    """Finds the records in text that is given to `feed`, and tells a document from lines."""

    def __init__(self) -> None:
        self.is_document = False
        self.is_unclosed = False
        self._text = ""
        self._at = 0
        self._pieces: list[str] = []
        self._waiting = 0
        self._is_in_lines = False
        self._is_decided = False
        self._has_damage = False
        self._is_final = False
        self._parser = self._parse()

    def feed(self, text: str) -> Iterator[Record]:
        text = text.replace("\r", "\n")  # JSON has neither inside a string
        self._pieces.append(text)
        self._waiting += len(text)
        held = len(self._text) - self._at
        is_over = held + self._waiting > MAX_RECORD_CHARS
        # Trying again only when it may succeed keeps a long record from costing its square.
        if is_over or ("\n" in text if self._is_in_lines else self._waiting >= held):
            yield from self._resume()

    def pause(self, *, is_final: bool = False) -> Iterator[Record]:
        """Yield what is complete, since there is no more text for now.

        A last line is taken if it is whole, and else held back.
        """
        self._is_final = is_final
        yield from self._resume()
        if self._is_in_lines and (line := self._text[self._at :].strip(_BLANK)).endswith("}"):
            record = line_record(line)
            if record.value is not None:
                self._at = len(self._text)
                yield record

    def _resume(self) -> Iterator[Record]:
        if self._is_decided:
            start = max(0, self._at - 1)  # the one before says whether a line starts here
            self._text, self._at = self._text[start:], self._at - start
        self._text += "".join(self._pieces)
        self._pieces, self._waiting = [], 0
        while record := next(self._parser, None):
            yield record
        if len(self._text) - self._at * self._is_decided > MAX_RECORD_CHARS:
            raise Unreadable(TOO_LONG)

    def _parse(self) -> _Parser:
        try:
            first = yield from self._peek()
            start = self._at
            if first == "[":
                self._at += 1
                if (yield from self._peek()) in "{[]":
                    yield from self._document({})
            elif first == "{":
                self._at += 1
                head, has_messages = yield from self._members()
                if has_messages:
                    yield from self._document(head)
                elif "\n" in self._text[start : self._at]:  # indented, as jq writes records
                    self._at, self._is_decided = start, True
                    yield from self._values()
        except (ValueError, EOFError):
            if self._is_decided:
                return
        self._at = self._at if self._is_decided else 0
        yield from self._lines()

    def _lines(self) -> _Parser:
        self._is_in_lines = self._is_decided = True
        while True:
            end = self._text.rfind("\n", self._at) + 1
            lines, self._at = self._text[self._at : end].split("\n"), max(end, self._at)
            for line in filter(None, lines):
                if line := line.strip(_BLANK):
                    yield line_record(line)
            yield None

    def _document(self, head: dict[str, Any]) -> _Parser:
        self.is_document = self._is_decided = True
        while self.is_document:
            self.is_unclosed = True
            if head:
                yield Record(head, hash(repr(head)))
            yield from self._values()
            self.is_unclosed = False
            self._at += 1
            try:
                head, has_messages = yield from self._members()
            except ValueError:
                head = {}
                yield from self._skip_damage()
                continue
            if has_messages:
                continue
            if head:
                yield Record(head, hash(repr(head)))
            head = {}
            yield from self._peek()
            if self._has_damage:  # the end that was found may be that of a part
                yield from self._skip_damage()
            else:
                self.is_document = False  # it was the first of several lines

    def _values(self) -> _Parser:
        while (yield from self._peek()) != "]":
            try:
                yield (yield from self._value())
            except ValueError:
                yield from self._skip_damage(1)

    def _skip_damage(self, known_chars: int = 0) -> _Parser:
        yield Record(None, hash(self._text[self._at : self._at + 100]))
        self._has_damage = True
        while not (found := _MESSAGE_START.search(self._text, self._at + known_chars)):
            self._at = max(self._at, len(self._text) - 100)
            yield from self._more()
        self._at = found.start()

    def _members(self) -> _Parser:
        """Parse an object's members, as far as the inside of its `messages` if it has them."""
        members: dict[str, Any] = {}
        while (first := (yield from self._peek())) != "}":
            key = (yield from self._value()).value if first == '"' else None
            if key is None or (yield from self._peek()) != ":":
                raise ValueError("not a member")
            self._at += 1
            if (yield from self._peek()) == "[" and key == "messages":
                self._at += 1
                return members, True
            members[key] = (yield from self._value()).value
        self._at += 1
        return members, False

    def _peek(self) -> _Parser:
        while not (found := _NOT_BLANK.search(self._text, self._at)):
            self._at = len(self._text)
            yield from self._more()
        self._at = found.start()
        return found[0]

    def _value(self) -> _Parser:
        while True:
            try:
                value, end = _JSON.raw_decode(self._text, self._at)
            except RecursionError:
                raise Unreadable(TOO_DEEP) from None
            except json.JSONDecodeError as error:
                is_near_end = error.pos >= len(self._text) - _LONGEST_TOKEN
                if not (is_near_end or error.msg.startswith("Unterminated")):
                    raise
            else:
                # The next piece may hold more digits of a number.
                if isinstance(value, dict | list | str) or self._text[end : end + 3].strip(".eE+-"):
                    text, self._at = self._text[self._at : end], end
                    return _checked(value, text)
            yield from self._more()

    def _more(self) -> _Parser:
        if self._is_final:
            raise EOFError
        yield None


def line_record(line: str) -> Record:
    """Parse one line. A damaged one has no value, and one past a limit raises `Unreadable`."""
    if len(line) > MAX_RECORD_CHARS:
        raise Unreadable(TOO_LONG)
    try:
        return _checked(_JSON.decode(line), line)
    except RecursionError:
        raise Unreadable(TOO_DEEP) from None
    except ValueError:
        return Record(None, hash(line))


def _checked(value: Any, text: str) -> Record:
    if text.count("{") + text.count("[") > MAX_DEPTH and nests_deeper(value, MAX_DEPTH):
        raise Unreadable(TOO_DEEP)
    if _SURROGATE.search(text):  # half a pair cannot be written to a terminal or a file
        encoded = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass")
        value = json.loads(encoded.decode("utf-16", "replace"))
    return Record(value, hash(text))
