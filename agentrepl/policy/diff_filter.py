"""Takes the content of guarded files out of the diffs that git prints."""

import codecs
import os
import re
import sys
from collections.abc import Callable, Iterator
from enum import IntEnum, auto

_HEADER = re.compile(r"(?P<margin>[|/\\_*. -]*?)diff --(?:git|cc|combined) (?P<names>.+)")
_NAME = re.compile(r"(?:---|\+\+\+|(?:rename|copy) (?:from|to)) (.+?)\t?")
_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@|@@@+ [-+\d, ]+ @@@+")
_COMMIT = re.compile(r"[|/\\_*. -]*?commit [0-9a-f]{7,}\b")
_SETTING = re.compile(r"""[ \t]*+(?:export )?["']?[\w.-]{1,80}+["']?[ \t]*+[=:][ \t]*+(?=[^=])""")
_UNCOUNTED = sys.maxsize


class Guard(IntEnum):
    """How much of a file is withheld, from the least to the most."""

    NONE = auto()
    VALUES = auto()  # a likely secret, whose settings may be named
    ALL = auto()


class DiffFilter:
    """Follows output line by line, to know which file each line of a hunk is from.

    `guard_of` is given a file's name as git printed it. `marker` is given the text to withhold
    and that name.
    """

    def __init__(
        self,
        guard_of: Callable[[str], Guard],
        marker: Callable[[str, str], str],
        *,
        is_word_diff: bool,
    ) -> None:
        self._guard_of, self._marker, self._is_word_diff = guard_of, marker, is_word_diff
        self._guard, self._name = Guard.NONE, ""
        self._margin = 0  # of `git log --graph`
        self._is_in_header = False
        self._old_left = self._new_left = 0

    def is_needed(self, text: str) -> bool:
        """Tell whether the lines of a text must go through `filter`."""
        return self._is_in_header or self._guard is not Guard.NONE or "diff --" in text

    @property
    def is_withholding(self) -> bool:
        return self._old_left > 0 or self._new_left > 0

    def filter(self, line: str) -> str | None:
        """Return what may be shown of a line that has no colours, or None to drop it."""
        header = _HEADER.fullmatch(line) if "diff --" in line else None
        if header and not (self.is_withholding and len(header["margin"]) == self._margin + 1):
            self._begin(header)
            return line
        margin, body = line[: self._margin], line[self._margin :]
        if self._is_in_header and (named := _NAME.fullmatch(body)):
            self._meet(named[1])
        elif body.startswith(("@@", "GIT binary patch")):
            self._is_in_header = False
            if self._guard is not Guard.NONE:
                return margin + self._begin_hunk(body, margin)
        elif _COMMIT.match(line) and (self._old_left > _UNCOUNTED // 2 or not self.is_withholding):
            self._guard, self._old_left, self._new_left = Guard.NONE, 0, 0
        elif self.is_withholding:
            shown = self._content(body)
            return None if shown is None else margin + shown
        return line

    def _begin(self, header: re.Match[str]) -> None:
        self._guard, self._margin, self._is_in_header = Guard.NONE, len(header["margin"]), True
        self._old_left = self._new_left = 0
        # A file is named twice, but once in a merge. If it was renamed, later lines say so.
        names = header["names"]
        self._meet(names[len(names) // 2 + 1 :] if "diff --git " in header[0] else names)

    def _meet(self, printed: str) -> None:
        for name in _readings(printed):
            if (guard := self._guard_of(name)) > self._guard:
                self._guard, self._name = guard, name

    def _begin_hunk(self, body: str, margin: str) -> str:
        """Start counting, and cut off the line of the file that follows the numbers."""
        hunk = _HUNK.match(body)
        self._old_left = self._new_left = _UNCOUNTED
        if hunk and not (self._is_word_diff or body.startswith("@@@")):
            self._old_left, self._new_left = (int(count or 1) for count in hunk.groups())
        shown = hunk[0] if hunk else "@@"
        if self._guard is Guard.ALL:
            shown += f"\n{margin}{self._marker(body, self._name)}"
        return shown

    def _content(self, body: str) -> str | None:
        sign = body[:1] if body[:1] in ("+", "-", " ") else ""
        if body != "\\ No newline at end of file":
            self._old_left -= sign != "+"
            self._new_left -= sign != "-"
        if self._guard is Guard.ALL:
            return None
        if not body[len(sign) :].strip() or body == "\\ No newline at end of file":
            return body
        setting = _SETTING.match(body, len(sign))
        kept = setting.end() if setting else len(sign)
        return body[:kept] + self._marker(body[kept:], self._name)


def _readings(printed: str) -> Iterator[str]:
    """Yield the names that git may mean, since it may have added quotes and a prefix like `a/`."""
    if len(printed) > 1 and printed[0] == printed[-1] == '"':
        escaped = re.sub(r"\\(?![0-3][0-7]{2}|[abtnvfr\"\\])(.?)", r"\1", printed[1:-1])
        escaped += "\\" * ((len(escaped) - len(escaped.rstrip("\\"))) % 2)
        data = codecs.decode(escaped.encode(errors="replace"), "unicode_escape").encode("latin-1")
        printed = os.fsdecode(data.replace(b"\0", b""))
    if printed != "/dev/null":
        if printed[1:2] == "/":
            yield printed[2:]
        yield printed
