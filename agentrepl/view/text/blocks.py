"""Blocks are pieces of content that know no width.

Their text is raw: it is cleaned when it is laid out. Each has a `source`, which is what copying and
searching see.
"""

from collections.abc import Sequence

from attrs import field

from agentrepl.core.calls import ChangeKind, FileChange, Hunk
from agentrepl.core.frozen import frozen
from agentrepl.view.text.fragments import Line, plain


@frozen
class Location:
    """Names a file, and perhaps a line in it, that the user can open."""

    path: str
    line: int | None = None


@frozen
class Text:
    """Holds plain text in one style, to be wrapped at words."""

    source: str
    style: str = ""


@frozen
class Styled:
    """Holds lines of fragments, to be wrapped at words.

    `locations` is empty, or has one entry per line.
    """

    lines: Sequence[Line]
    locations: Sequence[Location | None] = ()

    @property
    def source(self) -> str:
        return "\n".join(map(plain, self.lines))


@frozen
class Failures(Styled):
    """Holds a check's failures. Each line has four fragments: place, name, message and mark."""


@frozen
class Code:
    """Holds source code, highlighted by `language` or else by `path`.

    It is numbered if `first_line` is given.
    """

    source: str
    language: str = ""
    path: str = field(default="", kw_only=True)
    first_line: int | None = field(default=None, kw_only=True)


@frozen
class Diff:
    """Holds the changes to one file."""

    change: FileChange

    @property
    def source(self) -> str:
        return "\n".join(line for hunk in self.change.hunks for line in hunk.lines)


@frozen
class Markdown:
    """Holds markdown source.

    While it `is_growing`, markup that is open at its end is drawn as if it were closed.
    """

    source: str
    is_growing: bool = field(default=False, kw_only=True)


@frozen
class Output:
    """Holds what a program printed, colours included.

    If `file` is given, that has the whole output.
    """

    text: str
    file: str | None = None

    @property
    def source(self) -> str:
        return self.text


Block = Text | Styled | Code | Diff | Markdown | Output


def patch_text(change: FileChange) -> str:
    """Return a file's changes as a unified diff."""
    path = change.path.lstrip("/")
    old = "/dev/null" if change.kind is ChangeKind.CREATED else f"a/{path}"
    new = "/dev/null" if change.kind is ChangeKind.DELETED else f"b/{path}"
    if change.is_binary:
        return f"Binary files {old} and {new} differ\n"
    lines = [f"--- {old}", f"+++ {new}"]
    for hunk in change.hunks:
        lines += [_hunk_line(hunk), *hunk.lines]
    return "\n".join(lines) + "\n"


def _hunk_line(hunk: Hunk) -> str:
    if hunk.old_start is None or hunk.new_start is None:
        return "@@"
    kept = sum(line.startswith(" ") for line in hunk.lines)
    old, new = (
        _range(hunk.old_start, kept + hunk.removed),
        _range(hunk.new_start, kept + hunk.added),
    )
    return f"@@ -{old} +{new} @@"


def _range(start: int, count: int) -> str:
    # An empty range is named by the line before it.
    return f"{start if count else max(0, start - 1)},{count}"
