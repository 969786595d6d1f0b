"""Keeps secrets out of what a call gives to the model and the log.

`SecretRegistry` makes a `Redactor` for each call that is about to run. A secret becomes a marker
such as `[withheld:3fa9c2d1]`, the same one throughout a conversation.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from attrs import evolve

from agentrepl.calls import FileChange, Hit, Result
from agentrepl.policy.diff_filter import DiffFilter, Guard
from agentrepl.policy.guarded_files import MAX_FILE_BYTES
from agentrepl.policy.paths import is_secret
from agentrepl.policy.secret_values import Values, mask_url_credentials
from agentrepl.records import frozen
from agentrepl.tools import textfile
from agentrepl.tools.escapes import without_colours

MARKER = re.compile(r"\[withheld:[0-9a-f]{8}\]")

_MAX_NAMED = 5
_END_CHARS = 8  # a shorter line says too little to be known by
_LINE_NUMBER = re.compile(r"\d+\t")
_IN_URL = "credentials in a URL"
# A denied build folder holds copies of the code, whose lines must still show in a traceback.
CODE_FILE = re.compile(
    r".*\.(py[ic]?|[cm]?[jt]sx?|map|rs|go|rb|java|kt|[ch](pp)?|cs|php|sh|css|html)"
)


@frozen
class Source:
    """What one version of a guarded file holds. Its lines are indexed by how they end."""

    values: Values
    lines: dict[str, list[str]]

    @classmethod
    def of(cls, data: bytes, path: str) -> "Source":
        encoding, values = textfile.detect(data), Values()
        text = data[len(encoding.bom) :].decode(encoding.codec, "replace") if encoding else ""
        if not CODE_FILE.fullmatch(path):
            values.add_file(text[:MAX_FILE_BYTES], is_secret=is_secret(path))
        lines: dict[str, list[str]] = {}
        # JSON holds a private key as one line, which a program prints as many.
        for line in {*text.splitlines(), *text.replace("\\n", "\n").splitlines()}:
            if len(line := line.strip()) >= _END_CHARS and re.search(r"\w", line):
                lines.setdefault(line[-_END_CHARS:], []).append(line)
        return cls(values, lines)


class Lines:
    """Knows a line of a guarded file behind any margin, such as a diff's sign or grep's name."""

    def __init__(self, sources: Iterable[tuple[str, Source]] = ()) -> None:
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
        text = line.rstrip()
        by_length = self._by_end.get(text[-_END_CHARS:], {})
        for length in sorted(by_length, reverse=True):
            if origin := by_length[length].get(text[-length:]):
                return text[:-length] + marker(text[-length:], origin)
        return line


class Redactor:
    """Masks the output of one call. A new one masks the credentials in URLs and nothing else."""

    def __init__(self, marker: Callable[[str], str]) -> None:
        self.masks_urls = True
        self.values: dict[str, str] = {}  # each with where it is from
        self.words: dict[str, str] = {}
        self.lines = Lines()
        self.line_masks: list[Callable[[str], str]] = []  # for the output of certain programs
        self.hidden: tuple[Path, ...] = ()  # for the sandbox to cover
        self.masked: dict[str, str] = {}  # the value of each marker in a file's text
        self._marker = marker
        self._origins: dict[str, None] = {}
        self._remarks: list[str] = []
        self._drops_rest_of_line = False
        self._guard_of: Callable[[str], Guard] = lambda _: Guard.NONE
        self._diffs: DiffFilter | None = None

    def follow_diffs(self, guard_of: Callable[[str], Guard], *, is_word_diff: bool = False) -> None:
        """Withhold from diffs the files that `guard_of` guards, by the names that git prints."""
        self._guard_of = guard_of
        self._diffs = DiffFilter(guard_of, self._content_marker, is_word_diff=is_word_diff)

    def marker(self, secret: str, origin: str) -> str:
        self._origins[origin] = None
        return self._marker(secret)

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

    def take_note(self) -> str:
        origins, remarks = list(self._origins), self._remarks
        self._origins, self._remarks = {}, []
        if origins:
            remarks = [
                f"Withheld: {list_some(origins)}. A marker stands for the real text. A "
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
        diffs, lines = DiffFilter(self._guard_of, marker, is_word_diff=False), []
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


def list_some(names: Sequence[str]) -> str:
    """Join the first few names, and count the rest."""
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more
