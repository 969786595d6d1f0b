"""Adds and removes rules in a settings file, and leaves all else as its owner wrote it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from attrs import evolve

from agentrepl.core.config.discovery import PROJECT_FILE
from agentrepl.core.config.loading import read_settings, rules_in, user_file
from agentrepl.core.config.settings import RULE_KINDS
from agentrepl.core.config.toml_document import Document, check_rule_count, codec_of
from agentrepl.core.config.trust import Trust, TrustStore
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import atomic
from agentrepl.core.fs.locks import locked_folder
from agentrepl.core.runtime.errors import UsageError

_LOCK_SECONDS = 5.0  # its holder may have been suspended

_Change = Callable[[list[str]], list[str]]


@frozen
class UserFile:
    """Edits the rules in the user's own settings."""

    path: Path

    def remove(self, kind: str, rule: str) -> None:
        """Remove a rule from the file. Raises `UsageError`."""
        with _locked(self.path) as document:
            _rewrite(self.path, document, kind, _without(rule))


@frozen
class ProjectFile:
    """Edits a project's rules. A change keeps the trust that the file had, and never adds to it."""

    folder: Path
    store: TrustStore

    @property
    def path(self) -> Path:
        return self.folder / PROJECT_FILE

    def allow(self, rules: Sequence[str]) -> None:
        """Add allow rules to the file. Raises `UsageError`."""
        if os.path.realpath(self.path) == os.path.realpath(user_file()):
            raise UsageError(f"{self.path} leads to your own settings, which all projects share.")
        self._change("allow", lambda old: old + [rule for rule in rules if rule not in old])

    def remove(self, kind: str, rule: str) -> None:
        """Remove a rule from the file. Raises `UsageError`."""
        self._change(kind, _without(rule))

    def _change(self, kind: str, change: _Change) -> None:
        with _locked(self.path) as document:
            trust = self.store.get(self.folder)
            text = _rewrite(self.path, document, kind, change)
            if document is None or trust.covers(document):
                self.store.put(self.folder, Trust.of(text))
            elif kind == "allow":
                self.store.put(self.folder, evolve(trust, rules=tuple(change([*trust.rules]))))


def _without(rule: str) -> _Change:
    return lambda old: [other for other in old if other != rule]


@contextmanager
def _locked(path: Path) -> Iterator[Document | None]:
    """Lock a settings file and read it.

    The lock is on the real file's folder, as saving puts a new file in its place.
    """
    try:
        path.parent.mkdir(exist_ok=True)
        folder = os.path.dirname(os.path.realpath(path))
        with locked_folder(folder, timeout_seconds=_LOCK_SECONDS):
            yield read_settings(path)
    except BlockingIOError:
        raise UsageError(f"{path} is locked by another program. Try again.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None


def _rewrite(path: Path, document: Document | None, kind: str, change: _Change) -> str:
    """Save the changed rules, and return the file's text as it would now be read."""
    found = document or Document(path, "", {}, b"")
    rules = change(rules_in(found, kind))
    if rules == rules_in(found, kind):
        return found.text
    others = sum(len(rules_in(found, each)) for each in RULE_KINDS if each != kind)
    check_rule_count(path, others + len(rules))
    text = _with_rules(found, kind, rules)

    from agentrepl.core.fs.diffs import keep_line_ends

    codec = codec_of(found.data)
    old = found.data.decode(codec)
    mark = "\ufeff" * old.startswith("\ufeff")
    data = (mark + keep_line_ends(old.removeprefix(mark), text)).encode(codec)
    real = Path(os.path.realpath(path))
    atomic.check_writable(real)
    atomic.save(real, data, expected=document.data if document else None)
    return text


def _with_rules(document: Document, kind: str, rules: list[str]) -> str:
    import tomllib

    import tomlkit

    values = document.values
    wanted = {**values, "permissions": {**values.get("permissions", {}), kind: rules}}
    try:
        toml = tomlkit.parse(document.text)
        table = toml.setdefault("permissions", tomlkit.table())
        if isinstance(array := table.get(kind), list):
            for index in reversed(range(len(array))):
                if array[index] not in rules:
                    del array[index]
            array.extend([rule for rule in rules if rule not in array])
        else:
            table[kind] = rules
        text = toml.as_string()
        if tomllib.loads(text) == wanted:
            return text
    except ValueError:
        pass
    raise UsageError(f"{document.path} could not be changed safely. Edit it by hand.")
