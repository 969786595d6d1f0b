"""Picks the secrets out of URLs, settings files and the environment.

What is found here is masked in what the model reads and then edits, so these tests are stricter
than those of `masking`: a word that ordinary code may hold is never taken for a secret.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import unquote

from attrs import Factory, define

from agentrepl.core.credentials import is_masked
from agentrepl.core.regex import lazy_regex

_URL_PART = r"(?:[\w.~!*+=&-]|%[0-9A-Fa-f]{2})"
_USER_INFO = lazy_regex(
    rf"://(?P<user>{_URL_PART}{{0,2000}}+(?:@[\w.-]{{1,100}}+(?=:))?)"
    rf"(?::(?P<password>{_URL_PART}(?:{_URL_PART}|[$@^#]){{0,2000}})?)?@(?=[\w\[$\x7b])"
)
_QUERY = lazy_regex(
    r"[?&](?i:[\w-]{0,20}(?:token|secret|password|signature)|api[_-]?key|key|sig)="
    rf"(?P<value>(?:(?!&){_URL_PART}){{8,4000}}+)"
)
_ASSIGNMENT = lazy_regex(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,100}+)["']?[ \t]*+[=:][ \t]*+"""
    r"""(?:"(?P<double>(?:[^"\\\n]|\\.)*+)"|'(?P<single>[^'\n]*+)'|(?P<bare>[^\s"'\[{]\S*+))"""
)
_SPACED = lazy_regex(r"(?i)\b(password|basic|bearer)[ \t]++([^\s\"'=:]\S*+)")  # .netrc, headers
_SECRET_NAME = lazy_regex(
    r"(?i)secret|passw(?:or)?d|passphrase|credential|(?:token|key|key-data)(?:_?\d+)?$"
    r"|(?:^|[_.-])(?:pass|pw|pwd|auth|salt|pat)$"
)
_PUBLIC_NAME = lazy_regex(
    r"(?i)publi[cs]|(?:^|cache_|sort_|partition_|primary_|storage_|project_|s3_)key$"
    r"|[_-](?:file|path|dir|name|ur[il]|type|helper|region|backend|provider|store|manager|host"
    r"|algorithm|hasher|user|version|project|bucket|header|prefix|ttl|timeout|expir\w+)$"
)
_PLACEHOLDER = lazy_regex(
    r"(?i)(?:my|your|the|some|test|db)?[_-]?(?:pass(?:w(?:or)?d)?|pwd?|secret|token|(?:api_?)?key)"
    r"|your[_-].*|.*[_-]here|change[_-]?(?:me|it|this)|x-oauth-basic|x+|\*+|\.+|foo|bar|baz|test"
    r"|example|default|postgres|mysql|redis|guest|admin|root|true|false|none|null|required"
    r"|(?:[$<{]|\.{0,2}/(?![^/]*+$)[a-z_.-]++/|~/).*|\w++://.*|.{0,2}"
)
_OPAQUE = lazy_regex(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w+=-]{24,}+|[0-9a-f]{32,}+")
_MIN_WORD_CHARS = 6
_MIN_VALUE_CHARS = 8
_LONG_VALUE_CHARS = 16


@define
class SecretValues:
    """Collects the secrets to look for in text."""

    distinct: set[str] = Factory(set)  # they would not occur by chance, so are masked anywhere
    words: set[str] = Factory(set)  # they might, so are masked only in a program's output

    def add_file(self, text: str, *, is_secret: bool = True) -> None:
        """Add the secrets of a file, whatever its format.

        Unless it is a likely secret, a value counts only by its name: a lock file's hashes do not.
        """
        for match in _ASSIGNMENT.finditer(text):
            value = match["double"] or match["single"] or (match["bare"] or "").rstrip(",")
            if _is_secret_name(match["name"]) or (is_secret and _is_opaque(match["name"], value)):
                self._add(value)
        self._add_urls(text)
        if not is_secret:
            return
        for _, value in _SPACED.findall(re.sub(r"(?m)^[ \t]*#.*", "", text)):
            self._add(value.strip("\"'"))
        if re.fullmatch(r"[\w.+/-]++=*", whole := text.strip()):  # the file is one token
            self._add(whole)

    def add_git_settings(self, text: str) -> None:
        """Add the credentials in git's URLs and headers. Its other settings are no secret."""
        for value in re.findall(r"(?i)\bauthorization: ?(?:basic|bearer|token) ([^\s\"]+)", text):
            self._add(value)
        self._add_urls(text)

    def add_variables(self, variables: Iterable[tuple[str, str]]) -> None:
        """Add the secrets of an environment, where only a name can tell one from a commit's id."""
        for name, value in variables:
            if _is_secret_name(name) or is_masked(name):
                self._add(value.strip())
            self._add_urls(value)

    def _add_urls(self, text: str) -> None:
        for start, end in _credential_spans(text):
            self._add(text[start:end])
            self._add(unquote(text[start:end]))

    def _add(self, value: str) -> None:
        if len(value) < _MIN_WORD_CHARS or _PLACEHOLDER.fullmatch(value):
            return
        for line in value.splitlines():
            is_mixed = re.search(r"\d", line) and re.search(r"[A-Za-z]", line)
            if (
                len(line) >= (_MIN_VALUE_CHARS if is_mixed else _LONG_VALUE_CHARS)
                and " " not in line
            ):
                self.distinct.add(line)
            elif len(line) >= _MIN_WORD_CHARS:
                self.words.add(line)


def mask_url_credentials(text: str, marker: Callable[[str], str]) -> str:
    """Replace each password or token in a URL with what `marker` gives for it."""
    pieces, done = [], 0
    for start, end in sorted(_credential_spans(text)):
        if start >= done:
            pieces += [text[done:start], marker(text[start:end])]
            done = end
    return "".join(pieces) + text[done:]


def _credential_spans(text: str) -> Iterator[tuple[int, int]]:
    if "://" not in text:
        return
    for match in _USER_INFO.finditer(text):
        user, password = match["user"], match["password"]
        if password and password != user and not _PLACEHOLDER.fullmatch(password):
            yield match.span("password")
        if _is_token(user):
            yield match.span("user")
    for url in re.finditer(r"://[^\s\"'<>]++", text):
        for match in _QUERY.finditer(text, url.start(), url.end()):
            if _is_token(match["value"]):
                yield match.span("value")


def _is_token(text: str) -> bool:
    """Tell a token from the name of a user or of a variable, by its length and its characters."""
    if len(text) < _LONG_VALUE_CHARS or _PLACEHOLDER.fullmatch(text) or re.search("@|%40", text):
        return False
    return bool(re.search(r"\d|^(?:gh[pousr]_|github_pat_|glpat-)|[A-Za-z]{24}", text))


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _PUBLIC_NAME.search(name)


def _is_opaque(name: str, value: str) -> bool:
    """Tell whether a value looks generated, under a name that does not say it is public."""
    return bool(_OPAQUE.fullmatch(value)) and (name == "key" or not _PUBLIC_NAME.search(name))
