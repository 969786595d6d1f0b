"""Proves that a small program for sed, awk or jq only prints."""

import re
from functools import cache

from agentrepl.policy.commands.nodes import Unproven

_BRACKETS = r"\[\^?+\]?+(?:\[:\w+:\]|(?!\[[:.=])[^\]\n])*+\]"
_AWK_POWERS = re.compile(r"system|getline|ENVIRON|ARG[VC]|SYMTAB|extension|@|\\\r?\n")
_JQ_POWERS = re.compile(r"(?<![.\w])(env|ENV|import|include|modulemeta)\b|\.\.env")


@cache
def _sed() -> re.Pattern[str]:
    def regex(end: str) -> str:
        return rf"(?:\\.|{_BRACKETS}|[^\\\[{end}\n])*+{end}"

    def text(end: str) -> str:
        return rf"(?:\\.|[^\\{end}\n])*+{end}"

    address = rf"(?:\d+(?:~\d+)?|\$|\+\d+|/{regex('/')}I?)"
    swaps = "|".join(
        rf"s{end}{regex(end)}{text(end)}[gpiIM\d]*" for end in map(re.escape, "/|#@,:!%")
    )
    action = rf"(?:{swaps}|y/{text('/')}{text('/')}|[pdnNgGhHxlDPz=]|[qQ]\d*)[ \t]*(?=[;}}\n]|\Z)"
    selector = rf"(?:{address}(?: *, *{address})?)? *!? *"
    return re.compile(rf"(?:[\s;}}]|{selector}(?:\{{|{action}))*+")


def check_sed(script: str) -> None:
    if not _sed().fullmatch(script):
        raise Unproven("has a script that may write files or run commands")


def check_awk(script: str) -> None:
    # A quote in a pattern or a comment starts no string, so beside those none is taken out.
    bare = re.sub(r'"(?:\\.|[^"\\\n])*"', '""', script)
    code = script if re.search("[/#]", bare) else bare
    # Only `print` and `printf` can redirect, so a `>` or `|` before the first is something else.
    printing = code.partition("print")[2].replace("||", "")
    if _AWK_POWERS.search(script) or re.search(r">(?!=)|\|", printing):
        raise Unproven("has a script that may write files or run commands")


def check_jq(script: str) -> None:
    if _JQ_POWERS.search(script):
        raise Unproven("has a filter that may read the environment or other files")
