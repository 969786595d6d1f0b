"""Finds the names that a text mentions with `@`, and the paths that each may stand for."""

import re
from collections.abc import Iterator

from agentrepl.core.regex import lazy_regex

# Chinese and Japanese put no space before a name, nor after the punctuation that ends it.
_WIDE = r"\u3000-\u9fff\uac00-\ud7af\uff00-\uffef"
_MENTION = lazy_regex(
    rf'(?<![^\s(\[*{_WIDE}])@(?:"([^"\n\0]{{1,1024}})"([:#][L\d-]+)?'
    rf'|((?:\\ |(?!(?<=[{_WIDE}])@)[^\s"\0]){{1,1024}}))'
)
_WIDE_PUNCTUATION = lazy_regex(
    r"[\u3001\u3002\u300d\u300f\u3011\uff01\uff09\uff0c\uff1a\uff1b\uff1f]"
)
_UP_TO_EXTENSION = lazy_regex(r".*\.[!-~]+")
_RANGE = lazy_regex(r"(.+)(?::|#L?)(\d{1,9})(?:-L?(\d{1,9}))?")
_PUNCTUATION = ".,;:!?)]}'`*"
_CODE = lazy_regex(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]+`", re.MULTILINE | re.DOTALL)

LineRange = tuple[int, int]


def mentioned_names(text: str) -> list[str]:
    """Return the names after each `@`, once each and as they are written."""
    return list(dict.fromkeys("".join(parts) for parts in _MENTION.findall(text)))


def without_code(text: str) -> str:
    return _CODE.sub(" ", text)


def readings(name: str) -> Iterator[tuple[str, LineRange | None]]:
    """Yield the paths that a name may mean, from the most literal to the barest."""
    name = name.replace("\\ ", " ")
    clause = _WIDE_PUNCTUATION.split(name)[0]
    file = _UP_TO_EXTENSION.match(clause)
    for text in dict.fromkeys((name, clause, file[0] if file else clause)):
        bare = text.rstrip(_PUNCTUATION)
        yield from ((each, None) for each in dict.fromkeys((text, bare)) if each)
        if ranged := _RANGE.fullmatch(bare):
            ends = max(1, int(ranged[2])), max(1, int(ranged[3] or ranged[2]))
            yield ranged[1], (min(ends), max(ends))
