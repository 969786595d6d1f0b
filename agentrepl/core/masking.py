"""Hides secrets of known shapes in text that is stored or shared.

Every pattern must take linear time: repeats are possessive or bounded, and a match can begin
only at the start of a word.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

MASK = "[masked]"

_TOKENS = (
    r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{20,}+",  # Anthropic, OpenAI, OpenRouter
    r"sk-[A-Za-z0-9]{32,}+",
    r"(?:[sr]k_(?:live|test)|whsec|gh[pousr]|npm|hf|gsk|r8|dop_v1|shpat)_[A-Za-z0-9]{20,}+",
    r"github_pat_\w{30,}+",
    r"(?:glpat|xox[abeprs]|xapp|GOCSPX)-[\w-]{20,}+",
    r"xai-[A-Za-z0-9]{40,}+",
    r"pypi-Ag[\w-]{40,}+",
    r"A[KS]IA[A-Z0-9]{16}\b",
    r"AIza[\w-]{35,}+",
    r"ya29\.[\w-]{20,}+",
    r"SG\.[\w-]{20,}+\.[\w-]{20,}+",
    r"AGE-SECRET-KEY-1[A-Z0-9]{50,}+",
    r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",  # JWT
)
_NAME = (
    r"(?:password|passwd|passphrase|secret_key_base|secret|token|_pass|_pwd|_pw"
    r"|(?:api|access|secret|private|signing|encryption|account|app|master|auth)[_-]?key)"
)
_QUOTED = r"""(?:"(?:[^"\\\n]|\\.){1,500}+"|'[^'\n]{1,500}+')"""
_WORD = r"""[^\s"'`\\;&|]++"""
_TOKEN_HINTS = (
    "sk- k_live k_test whsec_ ghp_ gho_ ghu_ ghs_ ghr_ npm_ hf_ gsk_ r8_ dop_v1 shpat_ github_pat_ "
    "glpat- xox xapp- gocspx- xai- pypi- akia asia aiza ya29. sg. age-secret eyj"
)
_NAME_HINTS = "pass secret token _pw key"
# Each hides its group named `secret`. It is tried only where one of its hints is, in any case.
_SHAPES = (
    (
        "-----begin",
        # To the end of the block, or as far as it looks like one, since it may have been cut.
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])*+"
        r"(?P<secret>(?:(?:\s|\\[rn])*+(?:[A-Za-z-]{4,12}: [^\n\\]{1,80}+|[A-Za-z0-9+/=]++))++)",
    ),
    (_TOKEN_HINTS, rf"(?:(?<![\w-])|(?<=\\n))(?P<secret>{'|'.join(_TOKENS)})"),
    (
        "authorization",
        r"(?i)\bauthorization[\"']?[ \t]{0,3}[:=][ \t]{0,3}[\"']?"
        r"(?:(?:bearer|basic|token|bot|apikey) |(?=[a-z_.-]{0,40}\d))(?P<secret>[\w.~+/=:-]{6,}+)",
    ),
    ("bearer", r"\bBearer (?=[A-Za-z_.-]{0,40}\d)(?P<secret>[\w.~+/=-]{16,}+)"),
    ("://", r"://[^\s/:@]{0,100}+:(?![${<])(?P<secret>[^\s/\"']{1,200})@"),
    ("://", r"(?i)https?://(?=[\w-]{0,40}\d)(?P<secret>[\w-]{16,200}+)(?::x-oauth-basic|:)?@"),
    ("</", rf"(?i)<[\w.-]{{0,40}}?{_NAME}>(?![${{%])(?P<secret>[^<>\n]{{1,500}}+)</"),
    (
        "value",  # as Kubernetes gives a variable
        rf"(?i)\bname: [\"']?\w{{0,60}}?{_NAME}[\"']?\r?\n[^\n:]{{0,60}}?value: "
        r"[\"']?(?![${<])(?P<secret>[^\s\"']++)",
    ),
    ("slack", r"hooks\.slack\.com/services/(?P<secret>[\w/]{20,}+)"),
    (
        "curl",
        r"\bcurl [^\n]{0,200}?(?<= )(?:-u|--user)[ =]?[\"']?[\w.@-]{1,100}+:"
        rf"(?!\$)(?P<secret>{_WORD})",
    ),
)
# A setting that ends its line, as in YAML and INI. Its value may be any word, or several.
_SETTING = (
    rf"(?im)(?P<name>{_NAME})(?P<sign>[ \t]{{0,20}}+(?::[ \t]|=)[ \t]{{0,20}}+)"
    r"(?P<value>\w[^\s\"'`\\()\[\]{},;|=]{0,200}+(?: \w[\w!?.-]{0,40}+){0,8}+)"
    r"(?=[ \t]++#|[ \t]{0,20}+(?:\r?$|\\n))"
)
# What code has in that place: a type, a keyword, an attribute or a constant.
_CODE_WORD = (
    r"(?:str|string|bytes|int|bool|boolean|number|any|object|text|nil|undefined|required|optional"
    r"|yes|no|write|read|\d{1,3}|String|Any|Text|Token|\w*(?:Str|String|Bytes|Type|Field)"
    r"|[A-Za-z_]++(?:\.[A-Za-z_]\w*+)++|[A-Z]++(?:_[A-Z]++)++|\w++<.*)$|(?:await|new|not) "
)
_NAMED = (
    rf"(?i)(?P<name>{_NAME})(?P<sign>[\"']?[ \t]{{0,20}}+(?::=|=>|[:=])[ \t]{{0,3}}+)(?!=)"
    rf"(?P<value>{_QUOTED}|{_WORD})",
    rf"(?i)(?P<name>--[a-z-]{{0,20}}{_NAME})(?P<sign>[ =])(?!-)(?P<value>{_QUOTED}|{_WORD})",
)
# The lines of a key behind any margin, such as line numbers, and its short last one.
_KEY_LINES = (
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:[^\n]{0,100}+\n){1,5}?)"
    r"((?:[^\n]{0,200}?[A-Za-z0-9+/=]{40,}+[^\n]{0,8}+(?:\n|\Z))++(?:(?![^\n]*-----)[^\n]*+)?)"
)
_BASE64 = r"[A-Za-z0-9/][A-Za-z0-9+/=]{5,}+"
_ESCAPE = r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[ -/]*+[0-~])"
# A long text goes a few whole lines at a time: most have no hint, and other threads get a turn.
_STRETCH = r"(?s:.{1,1000})[^\n]*+\n?"
_REFERENCE = r"\$[({A-Za-z_]|[{<%]|\[masked\]|\*+$|\.\.\.|(?i:true|false|none|null)$|$"
_compiled = cache(re.compile)  # on first use, since start-up time counts
_words = cache(str.split)


def mask(text: str) -> str:
    """Hide the secrets in a text. One that has any loses its colours, which could disguise them."""
    if "\x1b" in text:
        bare = _compiled(_ESCAPE).sub("", text)
        if (hidden := _mask_bare(bare)) != bare:
            return hidden
    return _mask_bare(text)


def mask_json(value: object) -> Any:
    """Return a copy with every string masked, and all of one under a key such as `password`."""
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, Mapping):
        return {
            mask(key): MASK if _is_secret_field(key, item) else mask_json(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [mask_json(item) for item in value]
    return value


def _mask_bare(text: str) -> str:
    if "PRIVATE KEY" not in text:
        return "".join(map(_mask_shapes, _compiled(_STRETCH).findall(text)))
    pieces = _compiled(_KEY_LINES).split(text)  # what is between keys, a key's head, its body
    keys = [*map(_mask_key, pieces[1::3], pieces[2::3]), ""]
    return "".join(_mask_shapes(rest) + key for rest, key in zip(pieces[::3], keys, strict=True))


def _mask_key(head: str, body: str) -> str:
    if all(map(_compiled(_BASE64).fullmatch, body.splitlines())):  # it has no margin
        return _mask_shapes(head + body)
    return "\n".join(map(_mask_shapes, head.split("\n"))) + re.sub(_BASE64, MASK, body)


def _mask_shapes(text: str) -> str:
    has = text.casefold().__contains__
    for hints, shape in _SHAPES:
        if any(map(has, _words(hints))):
            text = _compiled(shape).sub(_hide_secret, text)
    if any(map(has, _words(_NAME_HINTS))):
        text = _compiled(_SETTING).sub(_hide_setting, text)
        for shape in _NAMED:
            text = _compiled(shape).sub(_hide_value, text)
    return text


def _is_secret_field(key: str, value: object) -> bool:
    return (
        isinstance(value, str)
        and _compiled(rf"(?i)(?:{_NAME}|authorization)$").search(key) is not None
        and not _compiled(_REFERENCE).match(value)
    )


def _hide_secret(match: re.Match[str]) -> str:
    text = match.string
    return (
        text[match.start() : match.start("secret")] + MASK + text[match.end("secret") : match.end()]
    )


def _hide_setting(match: re.Match[str]) -> str:
    name, sign, value = match.group("name", "sign", "value")
    is_code = _compiled(_CODE_WORD).match(value) or _compiled(_REFERENCE).match(value)
    # Code passes such a value on under a like name, and a lexer has many a `token`.
    is_passed_on = "=" in sign and _compiled(rf"(?i)(?:\w*_)?{_NAME}$").match(value)
    is_sentence = " " in value and (sign == "=" or not name.isupper())
    is_lexers = name == "token" and "=" in sign and not _is_part_of_name(match)
    if is_code or is_passed_on or is_sentence or is_lexers:
        return match[0]
    return name + sign + MASK


def _is_part_of_name(match: re.Match[str]) -> bool:
    return match.string.endswith(("_", "-"), 0, match.start())


def _hide_value(match: re.Match[str]) -> str:
    name, sign, value = match.group("name", "sign", "value")
    quote = value[0] if value[0] in "\"'" else ""
    inner = value[1:-1] if quote else value.rstrip(",)}]")
    is_word = bool(quote) and " " not in inner and len(inner) >= 6 and not inner.isupper()
    is_secret = is_word and (name != "token" or _is_part_of_name(match))
    is_secret = is_secret or _is_literal(name, sign, inner, quote)
    if _compiled(_REFERENCE).match(value.strip("\"'")) or not is_secret:
        return match[0]
    return name + sign + quote + MASK + value[len(quote) + len(inner) :]


def _is_literal(name: str, sign: str, value: str, quote: str) -> bool:
    """Tell `PASSWORD=hunter2` from `password=password`, and from a lexer's `token = "name"`."""
    is_password = "pass" in name.lower() or "pwd" in name.lower()
    has_digit = any(character.isdigit() for character in value)
    if name.isupper() and sign == "=":
        return len(value) >= 3 and not value.startswith(("os.", "process.env"))
    if not quote and _compiled(r"[\w.]*+[(\[]|[A-Za-z_]++\.[A-Za-z_][\w.]*+$").match(value):
        return False  # a call, an index or an attribute
    if is_password and (quote or name.startswith("--")):
        return len(value) >= 3 and not value.endswith((" ", ":"))  # not a prompt
    if quote and " " not in value and len(value) >= 20 and not (value.isupper() or value.islower()):
        return True
    return has_digit and " " not in value and len(value) >= (6 if is_password else 12)
