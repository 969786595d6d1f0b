"""These inline rules keep as written what markdown would take for markup, and mend its emphasis.

Models write paths, products and globs outside code spans, and a character that vanishes from one
changes its meaning. Each rule has markdown-it's signature, and says whether it took any text.
"""

import re
from unicodedata import east_asian_width

from markdown_it.rules_inline import StateInline, emphasis

_DUNDER = re.compile(r"__[a-z][a-z0-9]*(?:_[a-z0-9]+)*__")

_LONGEST_PATH = 260  # characters that are looked at on each side of a backslash
_ESCAPE = re.compile(r"\\(.)")
_PATH_ROOT = re.compile(r"(?:\b[A-Z]:|%\w+%)\\(?![\\*\[])")
# In a path, what follows a backslash is a name, except for stars that end the word.
_SEPARATOR = re.compile(r"\\+(?:_+|\*+(?=[\w\\]|\.[\w*]))?")
# A dot needs escaping only after the number of a list.
_NEEDLESS_ESCAPE = re.compile(r"(?<!\d)\\\.|\\\.(?=\S)")

_STARS = re.compile(r"\*+")
_OPERATOR = re.compile(r"(?<=[A-Za-z0-9)\]])\*+(?=[A-Za-z0-9(]|-\d)")
_WILDCARD = re.compile(r"(?<=/)\*+(?=/)|(?<![^\W_])\*(?=\.[A-Za-z0-9])|(?<=\.)\*(?=[A-Za-z0-9])")
_PARAMETER = re.compile(r"(?:\*args|\*\*kwargs)\b(?!\*)")


def keep_dunder(state: StateInline, silent: bool) -> bool:
    """Keep `__init__.py` as a name, which markdown would read as a bold "init"."""
    return _keep(_DUNDER, state, silent)


def keep_backslash(state: StateInline, silent: bool) -> bool:
    """Keep the backslashes of a Windows path or a regular expression."""
    if state.src[state.pos] != "\\":
        return False
    return _keep(_SEPARATOR if _is_in_path(state) else _NEEDLESS_ESCAPE, state, silent)


def read_stars(state: StateInline, silent: bool) -> bool:
    """Read a run of stars: as text in a product or a glob, and else as a mark of emphasis."""
    stars = _STARS.match(state.src, state.pos, state.posMax)
    if silent or not stars:
        return False
    if _keep(_WILDCARD, state, silent) or _keep(_PARAMETER, state, silent):
        return True
    before, after = state.src[stars.start() - 1 : stars.start()], state.src[stars.end() :][:1]
    is_operator = bool(_OPERATOR.match(state.src, state.pos))
    # The initial in **A**pple is bold, but `**kwargs and x**2` has no emphasis.
    if is_operator and (len(stars[0]) == 1 or after.isdigit()):
        return _keep(_STARS, state, silent)
    first = len(state.delimiters)
    emphasis.tokenize(state, silent)
    for mark in state.delimiters[first:]:
        if is_operator:
            mark.open, mark.close = False, True
        elif any(map(_is_cjk, before + after)):
            mark.open, mark.close = bool(after.strip()), bool(before.strip())
    return True


def _is_cjk(character: str) -> bool:
    """Say whether a character is of a script that puts no space between a word and a mark."""
    return east_asian_width(character) in ("W", "F", "H")


def _is_in_path(state: StateInline) -> bool:
    """Say whether the word at hand has a root, or a backslash that could escape nothing."""
    before = state.src[max(0, state.pos - _LONGEST_PATH) : state.pos + 1].split()[-1]
    word = before[:-1] + state.src[state.pos : state.pos + _LONGEST_PATH].split()[0]
    return bool(_PATH_ROOT.search(word)) or any(map(str.isalnum, _ESCAPE.findall(word)))


def _keep(pattern: re.Pattern[str], state: StateInline, silent: bool) -> bool:
    found = pattern.match(state.src, state.pos, state.posMax)
    if found:
        state.pending += "" if silent else found[0]
        state.pos = found.end()
    return found is not None
