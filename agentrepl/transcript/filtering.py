"""The items that match a few words: a tool, a path, `failed`, `changed` or `prose`."""

from bisect import bisect_left
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache

from agentrepl.events import Level
from agentrepl.transcript.items import Item, Notice, Prompt, Prose, Row, order, with_nested
from agentrepl.transcript.transcript import Transcript

KINDS: dict[str, Callable[[Item], bool]] = {
    "failed": lambda item: (
        item.call.status.is_failure
        if isinstance(item, Row)
        else isinstance(item, Notice) and item.level is Level.ERROR
    ),
    "changed": lambda item: isinstance(item, Row) and bool(item.call.facts.changes),
    "prose": lambda item: isinstance(item, Prompt | Prose),
}
_NAMING_ARGUMENTS = ("file_path", "path", "dir_path", "pattern", "command", "cmd", "url")


class Filter:
    """Words of one sort widen it (`read grep`); words of different sorts narrow it (`bash failed`).

    Subagents' items are matched too. It keeps up with the transcript as that grows.
    """

    def __init__(self, text: str, transcript: Transcript, canonical: Callable[[str], str]) -> None:
        self.text = " ".join(text.split())
        self._transcript = transcript
        self._names = cache(lambda name: (name.lower(), canonical(name)))
        known = {name for row in transcript.rows.values() for name in self._names(row.call.name)}
        words = self.text.lower().split()
        self._kinds = [KINDS[word] for word in words if word in KINDS]
        self._tools = [word for word in words if any(fnmatchcase(name, word) for name in known)]
        self._paths = [word for word in words if word not in KINDS and word not in self._tools]
        self._matches: list[Item] = []
        self._settled = 0  # top-level items that need not be looked at again
        self._version = -1
        self._amendments = transcript.amendments

    @property
    def matches(self) -> list[Item]:
        transcript = self._transcript
        if self._version == transcript.version:
            return self._matches
        if self._amendments != transcript.amendments:
            self._settled = 0
        self._version, self._amendments = transcript.version, transcript.amendments
        kept = bisect_left(self._matches, float(self._settled), key=lambda item: order(item)[0])
        del self._matches[kept:]
        fresh = transcript.items[self._settled :]
        self._matches += filter(self._admits, with_nested(fresh))
        self._settled = next(
            (item.index for item in fresh if not item.is_settled), len(transcript.items)
        )
        return self._matches

    def _admits(self, item: Item) -> bool:
        if self._kinds and not any(is_kind(item) for is_kind in self._kinds):
            return False
        if not (self._tools or self._paths):
            return True
        if not isinstance(item, Row):
            return False
        call = item.call
        if self._tools and not any(
            fnmatchcase(name, word) for name in self._names(call.name) for word in self._tools
        ):
            return False
        if not self._paths:
            return True
        named = [call.arguments.get(key) for key in _NAMING_ARGUMENTS]
        named += [change.path for change in call.facts.changes]
        texts = [text.lower() for text in named if isinstance(text, str)]
        return any(
            word in text or fnmatchcase(text, f"*{word}") for text in texts for word in self._paths
        )
