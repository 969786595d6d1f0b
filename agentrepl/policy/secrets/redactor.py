"""Keeps secrets out of what a call gives to the model and the log.

`SecretRegistry` makes a `Redactor` for each call that is about to run. A secret becomes a marker
such as `[withheld:3fa9c2d1]`, the same one throughout a conversation.
"""

import codecs
import copy
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum, auto
from pathlib import Path

from attrs import evolve

from agentrepl.core.calls import FileChange, Hit, Result
from agentrepl.core.escapes import without_colours
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import encodings
from agentrepl.core.humanize import some_of
from agentrepl.core.regex import lazy_regex
from agentrepl.policy.paths import is_secret
from agentrepl.policy.secrets.guarded_files import MAX_FILE_BYTES
from agentrepl.policy.secrets.values import SecretValues, mask_url_credentials

_HEADER = lazy_regex(r"(?P<margin>[|/\\_*. -]*?)diff --(?:git|cc|combined) (?P<names>.+)")
_NAME = lazy_regex(r"(?:---|\+\+\+|(?:rename|copy) (?:from|to)) (.+?)\t?")
_HUNK = lazy_regex(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@|@@@+ [-+\d, ]+ @@@+")
_COMMIT = lazy_regex(r"[|/\\_*. -]*?commit [0-9a-f]{7,}\b")
_SETTING = lazy_regex(r"""[ \t]*+(?:export )?["']?[\w.-]{1,80}+["']?[ \t]*+[=:][ \t]*+(?=[^=])""")
_UNCOUNTED = sys.maxsize

MARKER = lazy_regex(r"\[withheld:[0-9a-f]{8}\]")

MAX_NAMED = 6  # files in one note
_END_CHARS = 8  # a shorter line says too little to be known by
_LINE_NUMBER = lazy_regex(r"\d+\t")
_IN_URL = "credentials in a URL"
# A denied build folder holds copies of the code, whose lines must still show in a traceback.
CODE_FILE = lazy_regex(
    r".*\.(py[ic]?|[cm]?[jt]sx?|map|rs|go|rb|java|kt|[ch](pp)?|cs|php|sh|css|html)"
)


class RedactionLevel(IntEnum):
    """Says how much of a file is withheld, from the least to the most."""

    NONE = auto()
    VALUES = auto()  # a likely secret, whose settings may be named
    ALL = auto()


class Redactor:
    """Masks the output of one call. A new one masks the credentials in URLs and nothing else."""

    def __init__(self, marker: Callable[[str], str]) -> None:
        self.masks_urls = True
        self.values: dict[str, str] = {}  # each with where it is from
        self.words: dict[str, str] = {}
        self.lines = LineIndex()
        self.line_masks: list[Callable[[str], str]] = []  # for the output of certain programs
        self.hidden: tuple[Path, ...] = ()  # for the sandbox to cover
        self.masked: dict[str, str] = {}  # the value of each marker in a file's text
        self._marker = marker
        self._origins: dict[str, None] = {}
        self._remarks: list[str] = []
        self._drops_rest_of_line = False
        self._level_of: Callable[[str], RedactionLevel] = lambda _: RedactionLevel.NONE
        self._diffs: DiffFilter | None = None

    def fork(self) -> "Redactor":
        """Return a redactor of the same secrets, for the output of another call."""
        other = copy.copy(self)
        other._origins, other._remarks, other._drops_rest_of_line = {}, [], False
        other.follow_diffs(self._level_of)
        return other

    def follow_diffs(
        self, level_of: Callable[[str], RedactionLevel], *, is_word_diff: bool = False
    ) -> None:
        """Withhold from diffs as much of each file as `level_of` says, by the name git prints."""
        self._level_of = level_of
        self._diffs = DiffFilter(level_of, self._content_marker, is_word_diff=is_word_diff)

    def marker(self, secret: str, origin: str) -> str:
        """Return the marker for a secret, and name its origin in the next note."""
        self._origins[origin] = None
        return self._marker(secret)

    @property
    def has_masked(self) -> bool:
        """Tell whether anything was masked since the last note."""
        return bool(self._origins)

    def remark(self, text: str) -> None:
        """Add a sentence to the next note."""
        self._remarks.append(text)

    def feed(self, text: str) -> str:
        """Mask the next piece of a command's output. A line that changes loses its colours."""
        if self._drops_rest_of_line and text:
            _, newline, rest = text.partition("\n")
            self._drops_rest_of_line = not newline
            return newline + self.feed(rest)
        bare = without_colours(text)
        masked = self._mask_values(bare, self.marker)
        diffs = self._diffs if self._diffs and self._diffs.is_needed(bare) else None
        has_lines = self.lines.may_match(bare)
        if masked == bare and not (diffs or has_lines or self.line_masks):
            return text
        rows = list(zip(text.split("\n"), bare.split("\n"), masked.split("\n"), strict=True))
        is_whole = text.endswith("\n")
        kept = []
        for coloured, line, without_values in rows[:-1] if is_whole else rows:
            shown = diffs.filter(line) if diffs and (line or text) else line
            if text and not is_whole:
                self._drops_rest_of_line = shown != line
            if shown == line and has_lines:
                shown = self.lines.mask(line, self.marker)
            if shown == line:
                shown = without_values
            if shown is not None:
                for line_mask in self.line_masks:
                    shown = line_mask(shown)
                kept.append(coloured if shown == line else shown)
        return "\n".join(kept) + "\n" * (is_whole and bool(kept))

    def mask_text(self, text: str) -> str:
        """Mask a whole text, which has nothing to do with any that came before."""
        self.follow_diffs(self._level_of)
        return self.feed(f"{text}\n").removesuffix("\n")

    def take_note(self) -> str:
        """Say what was withheld since the last note. The note is empty if nothing was."""
        origins, remarks = list(self._origins), self._remarks
        self._origins, self._remarks = {}, []
        if origins:
            remarks = [
                f"Withheld: {some_of(origins, MAX_NAMED)}. A marker stands for the real text. A "
                "command cannot use one; an edit may keep it in the file that it came from.",
                *remarks,
            ]
        return f"[{' '.join(remarks)}]" if remarks else ""

    def masked_result(self, result: Result, *, is_from_files: bool) -> Result:
        """Mask a result's diffs, and all else that it holds if it is a file tool's.

        Undo restores from the snapshots, and not from the diffs.
        """
        if changes := tuple(map(self._masked_change, result.facts.changes)):
            result = evolve(result, facts=evolve(result.facts, changes=changes))
        if not is_from_files:
            return result
        text, error = self._mask_file_text(result.text), self._mask_file_text(result.error)
        output = result.output and self._mask_file_text(result.output)
        facts = evolve(result.facts, hits=tuple(map(self._masked_hit, result.facts.hits)))
        if note := self.take_note():
            text += f"\n{note}"
        return evolve(result, text=text, error=error, output=output, facts=facts)

    def _masked_change(self, change: FileChange) -> FileChange:
        def unnoted(secret: str, _: str) -> str:
            return self._marker(secret)

        hunks = []
        for hunk in change.hunks:
            signs, text = (line[:1] for line in hunk.lines), "\n".join(x[1:] for x in hunk.lines)
            masked = self._mask_values(self._mask_patch(text, unnoted), unnoted, words=False)
            lines = map(str.__add__, signs, masked.split("\n"))
            hunks.append(hunk if masked == text else evolve(hunk, lines=tuple(lines)))
        return evolve(change, hunks=tuple(hunks))

    def _masked_hit(self, hit: Hit) -> Hit:
        text = self._mask_file_text(hit.text)
        # Spans would point at other characters. An empty one still tells a match from context.
        return (
            hit if text == hit.text else evolve(hit, text=text, spans=((0, 0),) * bool(hit.spans))
        )

    def _mask_file_text(self, text: str) -> str:
        def marker(secret: str, origin: str) -> str:
            self.masked[mark := self.marker(secret, origin)] = secret
            return mark

        return self._mask_values(self._mask_patch(text, self._content_marker), marker)

    def _content_marker(self, secret: str, name: str) -> str:
        return self.marker(secret, f"the content of {name}")

    def _mask_patch(self, text: str, marker: Callable[[str, str], str]) -> str:
        """Mask a diff that was saved as a file. Its lines keep their places, and their numbers."""
        if "diff --" not in text:
            return text
        diffs, lines = DiffFilter(self._level_of, marker, is_word_diff=False), []
        for line in text.split("\n"):
            start = number.end() if (number := _LINE_NUMBER.match(line)) else 0
            lines.append(line[:start] + (diffs.filter(line[start:]) or "").replace("\n", " "))
        return "\n".join(lines)

    def _mask_values(
        self, text: str, marker: Callable[[str, str], str], *, words: bool = True
    ) -> str:
        present = {re.escape(value): value for value in self.values if value in text}
        for word in self.words if words else ():
            if word in text:
                present[rf"(?<!\w){re.escape(word)}(?!\w)"] = word
        if self.masks_urls:
            text = mask_url_credentials(text, lambda secret: marker(secret, _IN_URL))
        if not present:
            return text
        # A marker matches first, so that nothing within one is taken for a secret.
        longest_first = sorted(present, key=lambda pattern: -len(present[pattern]))

        def replace(match: re.Match[str]) -> str:
            origin = self.values.get(match[0]) or self.words.get(match[0])
            return marker(match[0], origin) if origin else match[0]

        return re.sub("|".join((MARKER.pattern, *longest_first)), replace, text)


@frozen
class FileSecrets:
    """Holds the values and lines of one version of a guarded file.

    Lines are indexed by their ends.
    """

    values: SecretValues
    lines: dict[str, list[str]]

    @classmethod
    def of(cls, data: bytes, path: str) -> "FileSecrets":
        encoding, values = encodings.detect(data), SecretValues()
        text = encoding.decode_lossy(data) if encoding else ""
        if not CODE_FILE.fullmatch(path):
            values.add_file(text[:MAX_FILE_BYTES], is_secret=is_secret(path))
        lines: dict[str, list[str]] = {}
        # JSON holds a private key as one line, which a program prints as many.
        for line in {*text.splitlines(), *text.replace("\\n", "\n").splitlines()}:
            if len(line := line.strip()) >= _END_CHARS and re.search(r"\w", line):
                lines.setdefault(line[-_END_CHARS:], []).append(line)
        return cls(values, lines)


class LineIndex:
    """Recognises a line of a guarded file after any prefix, such as a diff's sign or a name."""

    def __init__(self, sources: Iterable[tuple[str, FileSecrets]] = ()) -> None:
        self._by_end: dict[str, dict[int, dict[str, str]]] = {}
        for origin, source in sources:
            for end, lines in source.lines.items():
                by_length = self._by_end.setdefault(end, {})
                for line in lines:
                    by_length.setdefault(len(line), {})[line] = origin

    def may_match(self, text: str) -> bool:
        ends = (line.rstrip()[-_END_CHARS:] for line in text.split("\n")) if self._by_end else ()
        return not self._by_end.keys().isdisjoint(ends)

    def mask(self, line: str, marker: Callable[[str, str], str]) -> str:
        """Replace the longest known line that this one ends with."""
        text = line.rstrip()
        by_length = self._by_end.get(text[-_END_CHARS:], {})
        for length in sorted(by_length, reverse=True):
            if origin := by_length[length].get(text[-length:]):
                return text[:-length] + marker(text[-length:], origin)
        return line


class DiffFilter:
    """Follows output line by line, to know which file each line of a hunk is from.

    `level_of` is given a file's name as git printed it. `marker` is given the text to withhold and
    that name.
    """

    def __init__(
        self,
        level_of: Callable[[str], RedactionLevel],
        marker: Callable[[str, str], str],
        *,
        is_word_diff: bool,
    ) -> None:
        self._level_of, self._marker, self._is_word_diff = level_of, marker, is_word_diff
        self._level, self._name = RedactionLevel.NONE, ""
        self._margin = 0  # of `git log --graph`
        self._is_in_header = False
        self._old_left = self._new_left = 0

    def is_needed(self, text: str) -> bool:
        """Tell whether the lines of a text must go through `filter`."""
        return self._is_in_header or self._level is not RedactionLevel.NONE or "diff --" in text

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
            self._add_name(named[1])
        elif body.startswith(("@@", "GIT binary patch")):
            self._is_in_header = False
            if self._level is not RedactionLevel.NONE:
                return margin + self._begin_hunk(body, margin)
        elif _COMMIT.match(line) and (self._old_left > _UNCOUNTED // 2 or not self.is_withholding):
            self._level, self._old_left, self._new_left = RedactionLevel.NONE, 0, 0
        elif self.is_withholding:
            shown = self._content(body)
            return None if shown is None else margin + shown
        return line

    def _begin(self, header: re.Match[str]) -> None:
        self._level, self._is_in_header = RedactionLevel.NONE, True
        self._margin = len(header["margin"])
        self._old_left = self._new_left = 0
        # A file is named twice, but once in a merge. If it was renamed, later lines say so.
        names = header["names"]
        self._add_name(names[len(names) // 2 + 1 :] if "diff --git " in header[0] else names)

    def _add_name(self, printed: str) -> None:
        """Take one of the file's names into account. The most guarded one decides."""
        for name in _possible_names(printed):
            if (level := self._level_of(name)) > self._level:
                self._level, self._name = level, name

    def _begin_hunk(self, body: str, margin: str) -> str:
        """Start counting, and cut off the line of the file that follows the numbers."""
        hunk = _HUNK.match(body)
        self._old_left = self._new_left = _UNCOUNTED
        if hunk and not (self._is_word_diff or body.startswith("@@@")):
            self._old_left, self._new_left = (int(count or 1) for count in hunk.groups())
        shown = hunk[0] if hunk else "@@"
        if self._level is RedactionLevel.ALL:
            shown += f"\n{margin}{self._marker(body, self._name)}"
        return shown

    def _content(self, body: str) -> str | None:
        sign = body[:1] if body[:1] in ("+", "-", " ") else ""
        if body != "\\ No newline at end of file":
            self._old_left -= sign != "+"
            self._new_left -= sign != "-"
        if self._level is RedactionLevel.ALL:
            return None
        if not body[len(sign) :].strip() or body == "\\ No newline at end of file":
            return body
        setting = _SETTING.match(body, len(sign))
        kept = setting.end() if setting else len(sign)
        return body[:kept] + self._marker(body[kept:], self._name)


def _possible_names(printed: str) -> Iterator[str]:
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
