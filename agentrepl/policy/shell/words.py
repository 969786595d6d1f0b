"""Expands words as bash would: braces, `~`, known variables and globs."""

import fnmatch
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from agentrepl.core.regex import lazy_regex
from agentrepl.policy.shell.acts import Word
from agentrepl.policy.shell.substitutions import COMMIT, value_of
from agentrepl.policy.shell.syntax import Piece, RawWord, Substitution, TextPiece, Variable

_MAX_ALTERNATIVES = 64
_MAX_MATCHES = 2_000
_MAX_ENTRIES = 20_000
# A quoted character hides as a lone surrogate, which no command or file name can hold.
_HIDE = {ord(char): 0xD800 + ord(char) for char in "*?[]{},~=:!^-"}
_EMPTY = "\ud800"
_SHOW = {**{hidden: code for code, hidden in _HIDE.items()}, ord(_EMPTY): None}
_GLOB = lazy_regex(r"[*?]|\[.+\]", re.DOTALL)
_BRACES = lazy_regex(r"\{([^{}]*,[^{}]*|[1-9]?\d\.\.[1-9]?\d)\}")
_OF_THE_PROCESS = lazy_regex(r"/(proc[/.]+(self|thread-self)|dev[/.]+(fd|std(in|out|err)))(/|$)")


_INERT = lazy_regex(
    r"(CI|NO_COLOR|FORCE_COLOR|CLICOLOR|TERM|COLUMNS|LINES|NODE_ENV|RUST_BACKTRACE|RUST_LOG|DEBUG"
    r"|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED)|GIT_TERMINAL_PROMPT)=[\w.,:*=-]*"
    r"|TZ=[\w+-]+(/\w+)?|(LANG|LC_[A-Z]+)=(C|POSIX|\w+\.(UTF-8|utf8))"
    r"|(GIT_)?PAGER=(cat)?|(GIT_)?EDITOR=true"
)
_OF_THE_SHELL = lazy_regex(
    r"(BASH|COMP|HIST|LC_|LD_|DYLD_|GIT_|PS\d|OPT|TEXTDOMAIN|READLINE|MAIL|EPOCH|GLOB).*"
    r"|.*(PATH|IGNORE|RANDOM|PWD|OPTS|UID)|IFS|HOME|ENV|LANG|SECONDS|LINENO|TMPDIR|TMOUT|SHLVL|_"
    r"|POSIXLY_CORRECT|FUNCNEST|FUNCNAME|PPID|GROUPS|DIRSTACK|PIPESTATUS|PROMPT_COMMAND|REPLY"
)
_SECRET = lazy_regex("KEY|TOKEN|SECRET|PASS|CRED|AUTH|_URL|_DSN")
_PUBLIC = lazy_regex(
    r"HOME|PWD|OLDPWD|USER|LOGNAME|SHELL|TERM|COLORTERM|TERM_PROGRAM|LANG|LC_\w+|TMPDIR|EDITOR|TZ"
    r"|\w*PATH|\w+_HOME|VIRTUAL_ENV|CONDA_PREFIX|NODE_ENV|CI|HOSTNAME|COLUMNS|LINES|SHLVL|_"
)


def resolve(text: str, folder: str | None, *, follows_link: bool = True) -> Path | None:
    """Return a path's real place, or None where that depends on an unknown folder or process."""
    if folder is None and not text.startswith("/"):
        return None
    path = os.path.join(folder or "/", text)
    if _OF_THE_PROCESS.search(path):
        return Path(path) if path.endswith("/environ") else None
    parent, name = os.path.split(path)
    if follows_link or name in ("", ".", ".."):
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(parent), name)


def flatten_globs(words: Iterable[Word]) -> list[Word]:
    """Replace each glob with its matches."""
    return [
        Word(match, is_match=len(word.matches) > 1) if match else word
        for word in words
        for match in word.matches or ("",)
    ]


def expand_value(raw: RawWord, values: Mapping[str, str]) -> Word:
    """Expand the right side of an assignment, which is neither split nor globbed."""
    parts = [_hidden(piece, values, splits=False) for piece in raw]
    text = "".join(part or "" for part in parts)
    if None in parts or ":~" in text or (home := _with_home(text, values)) is None:
        return Word(_sketch(raw), is_known=False)
    return _around_commit(home) if COMMIT in home else Word(home.translate(_SHOW))


def expand(raw: RawWord, values: Mapping[str, str], folder: str | None) -> list[Word]:
    """Expand one word as written into the arguments that it becomes."""
    if len(raw) == 1 and isinstance(raw[0], Substitution) and raw[0].is_file:
        return [Word("/dev/stdin")]  # as good as a pipe, and its commands are judged apart
    parts = [_hidden(piece, values, splits=True) for piece in raw]
    text = "".join(part or "" for part in parts)
    has_braces = bool(re.search(r"\{.*(,|\.\.).*\}", text, re.DOTALL))
    if None in parts:
        is_single = not (has_braces or _GLOB.search(text) or any(map(_splits, raw)))
        return [Word(_sketch(raw), is_known=False, is_single=is_single)]
    choices = [text]
    if has_braces:  # they expand first, and could lengthen a variable's name
        choices = [] if any(_is_bare_variable(piece) for piece in raw) else _alternatives(text)
    words = [_finished(choice, values, folder) for choice in choices if choice]
    return words or [Word(_sketch(raw), is_known=False, is_single=False)]


def _is_bare_variable(piece: Piece) -> bool:
    return isinstance(piece, Variable) and not piece.is_quoted


def _splits(piece: Piece) -> bool:
    if isinstance(piece, Variable):
        return not (piece.is_quoted or piece.name in "?#$")
    return isinstance(piece, Substitution) and not piece.is_quoted


def _hidden(piece: Piece, values: Mapping[str, str], *, splits: bool) -> str | None:
    if isinstance(piece, TextPiece):
        return (piece.text.translate(_HIDE) or _EMPTY) if piece.is_quoted else piece.text
    if isinstance(piece, Variable) and piece.is_plain:
        value = values.get(piece.name)
    elif isinstance(piece, Substitution):
        value = value_of(piece, values.get("PWD"))
    else:
        return None
    if value is None or (splits and _splits(piece) and re.search(r"^$|[\s*?\[\\]", value)):
        return None
    return value.translate(_HIDE) or _EMPTY


def _around_commit(hidden: str) -> Word:
    """Return the word for a text with a commit's id in it, which vanishes if that is empty."""
    text = hidden.translate(_SHOW)
    return Word(text.replace(COMMIT, "$_"), is_known=False, is_single=False, with_commit=text)


def _sketch(raw: RawWord) -> str:
    return "".join(
        p.text if isinstance(p, TextPiece) else f"${p.name}" if isinstance(p, Variable) else "$_"
        for p in raw
    )


def _alternatives(text: str) -> list[str]:
    """Expand braces. Return nothing where they nest, or give too many."""
    groups: list[list[str]] = []
    for at, part in enumerate(_BRACES.split(text)):
        if at % 2 == 0:
            groups.append([] if "{" in part or "}" in part else [part])
        elif "," in part:
            groups.append(part.split(","))
        else:
            first, last = map(int, part.split(".."))
            groups.append([str(number) for number in range(first, last + 1)])
    choices = list(itertools.islice(itertools.product(*groups), _MAX_ALTERNATIVES + 1))
    return [] if len(choices) > _MAX_ALTERNATIVES else ["".join(choice) for choice in choices]


def _with_home(text: str, values: Mapping[str, str]) -> str | None:
    if not text.startswith("~"):
        return text
    is_ours = text[1:2] in ("", "/") and "HOME" in values
    return values["HOME"].translate(_HIDE) + text[1:] if is_ours else None


def _finished(hidden: str, values: Mapping[str, str], folder: str | None) -> Word:
    if COMMIT in hidden:
        return _around_commit(hidden)
    pattern = _with_home(hidden, values)
    if pattern is None or re.match(r"\w+=(.*:)?~", pattern):
        return Word(hidden.translate(_SHOW), is_known=False)
    text = pattern.translate(_SHOW)
    if not _GLOB.search(pattern):
        return Word(text)
    matches = _matches(pattern, folder)
    if matches is None or any(match.startswith("-") for match in matches):
        return Word(text, is_known=False, is_single=False, is_glob=True)
    return Word(text, is_glob=True, matches=tuple(matches))


def _matches(pattern: str, folder: str | None) -> list[str] | None:
    """Expand a glob. Return None where it has too many matches, or bash might find others."""
    if (folder is None and not pattern.startswith("/")) or _OF_THE_PROCESS.search(pattern):
        return None
    found, budget = [""], _MAX_ENTRIES
    for at, part in enumerate(pattern.split("/")):
        found = [f"{path}/" if at else path for path in found]
        if not _GLOB.search(part):
            found = [path + part.translate(_SHOW) for path in found]
            continue
        if re.search(r"\[.*([\[\ud800-\ud8ff]|[^\d]-).*\]", part):  # up to the locale, or quoted
            return None
        escaped = re.sub("[\ud82a\ud83f\ud85b]", r"[\g<0>]", part.replace("[^", "[!"))
        is_match = re.compile(fnmatch.translate(escaped.translate(_SHOW))).match
        sees_hidden = part.lstrip(_EMPTY).startswith(".")
        if sees_hidden and is_match(".."):  # as it does before bash 5.2
            return None
        parents, found = found, []
        for parent in parents:
            names = _names(os.path.join(folder or "/", parent))
            found += [parent + n for n in names if is_match(n) and (sees_hidden or n[0] != ".")]
            budget -= len(names) + 10
            if budget < 0 or len(found) > _MAX_MATCHES:
                return None
    return sorted(path for path in found if os.path.lexists(os.path.join(folder or "/", path)))


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def is_inert(assignment: Word) -> bool:
    """Tell whether `NAME=value` in a program's environment leaves it the same program."""
    return assignment.is_known and bool(_INERT.fullmatch(assignment.text))


def is_private(name: str) -> bool:
    """Tell whether neither bash nor a program sees a variable that is set but not exported."""
    is_name = name.isascii() and name.isidentifier()
    return is_name and name not in os.environ and not _OF_THE_SHELL.fullmatch(name)


def may_be_secret(name: str) -> bool:
    """Tell whether a variable may hold a secret: any that is set may, but for well-known ones."""
    return not _PUBLIC.fullmatch(name) and (name in os.environ or bool(_SECRET.search(name)))
