"""Holds the rules in force with where each came from, and lets the user add and remove them.

`Permissions` holds a project's saved rules, which all its sessions share. `SessionPermissions` adds
what the user has granted in one session, which no other sees.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Self
from weakref import WeakSet

from attrs import evolve, field

from agentrepl.core.config.claude_settings import ClaudeSettings
from agentrepl.core.config.discovery import claude_user_file, shown_path
from agentrepl.core.config.loading import Configuration, project_of, rules_in
from agentrepl.core.config.rule_files import ProjectFile, UserFile
from agentrepl.core.config.schema import SettingError
from agentrepl.core.config.settings import RULE_KINDS, RuleKind
from agentrepl.core.config.toml_document import Document
from agentrepl.core.frozen import frozen
from agentrepl.core.rules import PATH_TOOLS, BadRule, Rule, Rules, RulesNotSaved, parse_rule
from agentrepl.core.runtime.errors import UsageError
from agentrepl.policy.claude_rules import RuleRoots, Untranslatable, parse_either, translate

_NEVER_ASKS = "no such call asks here"


class Origin(StrEnum):
    COMMAND = "this turn's command"
    CONVERSATION = "conversation"
    FLAG = "command line"
    PROJECT = "project"
    USER = "user"
    CLAUDE_CODE = "Claude Code"


@frozen
class RuleEntry:
    """Holds one rule as the user wrote it, with where it came from."""

    kind: RuleKind
    text: str  # as its file spells it
    origin: Origin
    file: Path | None = None  # unless it is the workspace's own or the user's
    parsed: tuple[Rule, ...] | None = field(default=None, eq=False)

    @property
    def rules(self) -> tuple[Rule, ...]:
        """List what is enforced. In a rule that stops, a * within a word may also span words."""
        rules = parse_either(self.text, self.kind) if self.parsed is None else self.parsed
        if self.kind not in ("ask", "deny"):
            return rules
        starred = (r for r in rules if r.tool == "bash" and any(word.is_glob for word in r.words))
        return (*rules, *(evolve(rule, words=(), is_textual=True) for rule in starred))


@frozen
class RuleProblem:
    """Says why a rule does not hold."""

    entry: RuleEntry
    cause: str


class Permissions:
    """Holds the rules that a project's sessions share. Use it from the event loop."""

    def __init__(
        self,
        entries: Iterable[RuleEntry] = (),
        *,
        project: ProjectFile | None = None,
        user: UserFile | None = None,
    ) -> None:
        self.untranslated: list[RuleProblem] = []
        self._project, self._user = project, user
        self._sessions: WeakSet[SessionPermissions] = WeakSet()
        self._set(entries)

    @classmethod
    def of(
        cls, configuration: Configuration, project: ProjectFile, given: Sequence[RuleEntry] = ()
    ) -> Self:
        """Gather the rules of every settings file, and those `given` by flags.

        Raises `UsageError` for a malformed rule, even one that does not apply yet.
        """
        for document in configuration.untrusted:
            _entries(document, Origin.PROJECT)
        entries, untranslated = list(given), []
        for document in reversed(configuration.projects):
            is_above = document.path != project.path
            entries += _entries(document, Origin.PROJECT, is_above=is_above)
        user = configuration.user
        entries += _entries(user, Origin.USER) if user else []
        for source in reversed(configuration.claude_settings):
            for each in claude_entries(source, project.folder, with_allow=source.is_trusted):
                if isinstance(each, RuleEntry):
                    entries.append(each)
                elif each.entry.kind != "allow":
                    untranslated.append(each)
        if (repository := configuration.folders.repository) not in (None, project.folder):
            entries = [_also_from(repository, entry) for entry in entries]
        permissions = cls(entries, project=project, user=UserFile(user.path) if user else None)
        permissions.untranslated = untranslated
        return permissions

    def for_session(self) -> "SessionPermissions":
        """Return a view that follows these rules, and has no grants yet."""
        session = SessionPermissions(self)
        self._sessions.add(session)
        return session

    def entries(self) -> list[RuleEntry]:
        return list(self._entries)

    def source_of(self, entry: RuleEntry) -> str:
        """Name where a rule comes from: its origin, or its file where that would not say."""
        if entry.file and self._project:
            return shown_path(entry.file, self._project.folder)
        return entry.origin.value

    async def save(self, rules: Sequence[str]) -> None:
        """Allow these rules in the project's file. Raises `RulesNotSaved`."""
        if self._project is None:
            raise RulesNotSaved("This conversation has no settings file.")
        await _change_file(self._project.allow, list(dict.fromkeys(rules)))
        saved = [RuleEntry("allow", text, Origin.PROJECT) for text in rules]
        self._set([*self._entries, *saved])

    async def remove(self, entry: RuleEntry) -> None:
        """Remove a rule, from its file too. After `RulesNotSaved` it is still in force."""
        if entry.origin is Origin.CLAUDE_CODE:
            raise RulesNotSaved(f"That rule is Claude Code's. Remove it from {entry.file}.")
        project = self._project
        if project and entry.file:
            project = evolve(project, folder=entry.file.parent.parent)
        if file := {Origin.PROJECT: project, Origin.USER: self._user}.get(entry.origin):
            await _change_file(file.remove, entry.kind, entry.text)
        self._set([other for other in self._entries if other != entry])

    def _set(self, entries: Iterable[RuleEntry]) -> None:
        kept = sorted(dict.fromkeys(entries), key=lambda entry: list(Origin).index(entry.origin))
        self.rules, self._entries = _enforced(kept), kept
        for session in self._sessions:
            session.on_change()


class SessionPermissions:
    """Adds one session's grants to the shared rules. Get it from `Permissions.for_session`.

    `on_change` is called when `rules` has a new value, whichever session caused that.
    """

    def __init__(self, shared: Permissions) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._shared = shared
        self._grants: list[RuleEntry] = []

    @property
    def rules(self) -> Rules:
        shared, own = self._shared.rules, _enforced(self._grants)
        return evolve(shared, allow=(*own.allow, *shared.allow), deny=(*own.deny, *shared.deny))

    def entries(self) -> list[RuleEntry]:
        return [*self._grants, *self._shared.entries()]

    def source_of(self, entry: RuleEntry) -> str:
        return self._shared.source_of(entry)

    def grant(self, rules: Sequence[str]) -> None:
        """Allow these rules until the session ends. Raises `BadRule`, and then grants none."""
        lasting = (entry for entry in self.entries() if entry.origin is not Origin.COMMAND)
        known = {entry.text for entry in lasting if entry.kind == "allow" and not entry.file}
        new = [
            RuleEntry("allow", text, Origin.CONVERSATION, parsed=parse_either(text, "allow"))
            for text in dict.fromkeys(rules)
            if text not in known
        ]
        self._set([*new, *self._grants])

    def set_for_turn(self, entries: Sequence[RuleEntry]) -> None:
        """Replace the rules that a custom command has brought for its turn."""
        lasting = [grant for grant in self._grants if grant.origin is not Origin.COMMAND]
        if entries or lasting != self._grants:
            self._set([*entries, *lasting])

    async def save(self, rules: Sequence[str]) -> None:
        """Turn grants into rules of the project. After `RulesNotSaved` they are still grants."""
        await self._shared.save(rules)
        self._set([each for each in self._grants if each.text not in rules or each.kind != "allow"])

    async def remove(self, entry: RuleEntry) -> None:
        """Remove a grant, or a shared rule from every session. Raises `RulesNotSaved`."""
        if entry in self._grants:
            self._set([grant for grant in self._grants if grant != entry])
        else:
            await self._shared.remove(entry)

    def _set(self, grants: list[RuleEntry]) -> None:
        self._grants = grants
        self.on_change()


def claude_entries(
    source: ClaudeSettings, workspace: Path, *, with_allow: bool
) -> Iterator[RuleEntry | RuleProblem]:
    """Translate the rules of one of Claude Code's files, or say why one is not taken."""
    roots = RuleRoots(source.project, source.project or source.path.parent, workspace)
    allowing: list[tuple[RuleKind, str]] = [("allow", text) for text in source.grants.allow]
    for kind, text in (*source.rules, *allowing * with_allow):
        entry = RuleEntry(kind, text, Origin.CLAUDE_CODE, source.path)
        try:
            rules = translate(text, kind, roots)
        except Untranslatable as error:
            yield RuleProblem(entry, str(error))
        else:
            is_idle = kind == "allow" and not rules
            yield RuleProblem(entry, _NEVER_ASKS) if is_idle else evolve(entry, parsed=rules)


def _enforced(entries: Sequence[RuleEntry]) -> Rules:
    return Rules(
        *(tuple(r for e in entries if e.kind == kind for r in e.rules) for kind in RULE_KINDS)
    )


async def _change_file(change: Callable[..., None], *arguments: object) -> None:
    try:
        await asyncio.to_thread(change, *arguments)
    except UsageError as error:
        raise RulesNotSaved(str(error)) from error


def _entries(document: Document, origin: Origin, *, is_above: bool = False) -> list[RuleEntry]:
    file, root = (document.path, project_of(document)) if is_above else (None, None)
    entries = []
    for kind in RULE_KINDS:
        for text in rules_in(document, kind):
            try:
                entries.append(RuleEntry(kind, text, origin, file, _parsed(text, kind, root)))
            except BadRule as error:
                raise document.place(
                    SettingError(("permissions", kind), str(error), text)
                ) from None
    return entries


def _parsed(text: str, kind: RuleKind, root: Path | None) -> tuple[Rule, ...]:
    try:
        return parse_either(text, kind, root)
    except BadRule as error:
        # As ours it names no tool, which gets a notice and does not stop the start.
        with suppress(BadRule):
            return (parse_rule(text, root),)
        raise error from None


def _also_from(repository: Path | None, entry: RuleEntry) -> RuleEntry:
    """Make a user's path rule stop in a subfolder what it stops at the repository's root."""
    is_users = entry.origin is Origin.USER or entry.file == claude_user_file()
    if not (is_users and entry.kind in ("ask", "deny")):
        return entry
    paths = (rule for rule in entry.rules if rule.pattern and rule.is_for(*PATH_TOOLS))
    twins = [evolve(rule, root=repository) for rule in paths]
    return evolve(entry, parsed=(*entry.rules, *twins)) if twins else entry
