"""The rules in force, where each came from, and how the user adds and removes them."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import Self

from agentrepl.config.document import Document
from agentrepl.config.loading import Configuration, rules_in
from agentrepl.config.mistakes import Mistake
from agentrepl.config.rule_files import ProjectFile, UserFile
from agentrepl.config.settings import RULE_KINDS, RuleKind
from agentrepl.faults import UsageError
from agentrepl.policy.rules import BadRule, Rules, parse_rule
from agentrepl.records import frozen


class Origin(StrEnum):
    CONVERSATION = "conversation"
    PROJECT = "project"
    USER = "user"


@frozen
class RuleEntry:
    kind: RuleKind
    text: str  # as its file spells it
    origin: Origin


class RulesNotSaved(Exception):
    """A settings file could not be changed. The message names the file and the cause."""


class Permissions:
    """Use it from the event loop. `on_change` is called when `rules` has a new value."""

    def __init__(
        self,
        entries: Iterable[RuleEntry] = (),
        *,
        project: ProjectFile | None = None,
        user: UserFile | None = None,
    ) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._project, self._user = project, user
        self._set(entries)

    @classmethod
    def of(cls, configuration: Configuration, project: ProjectFile) -> Self:
        """Raises `UsageError` for a malformed rule, even one that does not apply yet."""
        _entries(configuration.untrusted, Origin.PROJECT)
        user = configuration.user
        entries = _entries(configuration.project, Origin.PROJECT) + _entries(user, Origin.USER)
        return cls(entries, project=project, user=UserFile(user.path) if user else None)

    def entries(self) -> list[RuleEntry]:
        return list(self._entries)

    def grant(self, rules: Sequence[str]) -> None:
        """Allow them until the conversation ends. Raises `BadRule`, and then grants none."""
        known = {entry.text for entry in self._entries if entry.kind == "allow"}
        new = [RuleEntry("allow", text, Origin.CONVERSATION) for text in rules if text not in known]
        self._set([*new, *self._entries])

    async def save(self, rules: Sequence[str]) -> None:
        """Keep granted rules in the project's file. Raises `RulesNotSaved`."""
        if self._project is None:
            raise RulesNotSaved("This conversation has no settings file.")
        await _change_file(self._project.allow, list(dict.fromkeys(rules)))
        granted = [RuleEntry("allow", text, Origin.CONVERSATION) for text in rules]
        saved = [RuleEntry("allow", text, Origin.PROJECT) for text in rules]
        self._set([entry for entry in self._entries if entry not in granted] + saved)

    async def remove(self, entry: RuleEntry) -> None:
        """From its file too. Raises `RulesNotSaved`, and then the rule stays in force."""
        if file := {Origin.PROJECT: self._project, Origin.USER: self._user}.get(entry.origin):
            await _change_file(file.remove, entry.kind, entry.text)
        self._set([other for other in self._entries if other != entry])

    def _set(self, entries: Iterable[RuleEntry]) -> None:
        kept = sorted(dict.fromkeys(entries), key=lambda entry: list(Origin).index(entry.origin))
        self.rules = Rules(
            *(tuple(parse_rule(e.text) for e in kept if e.kind == kind) for kind in RULE_KINDS)
        )
        self._entries = kept
        self.on_change()


async def _change_file(change: Callable[..., None], *arguments: object) -> None:
    try:
        await asyncio.to_thread(change, *arguments)
    except UsageError as error:
        raise RulesNotSaved(str(error)) from error


def _entries(document: Document | None, origin: Origin) -> list[RuleEntry]:
    if document is None:
        return []
    entries = [RuleEntry(k, text, origin) for k in RULE_KINDS for text in rules_in(document, k)]
    for entry in entries:
        try:
            parse_rule(entry.text)
        except BadRule as error:
            mistake = Mistake(("permissions", entry.kind), str(error), entry.text)
            raise document.place(mistake) from None
    return entries
