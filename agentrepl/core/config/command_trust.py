"""Finds the commands and skills that have `allowed-tools`, and says which the user has trusted.

Trust covers a file's whole text, since its words and its shell lines decide how the tools are used.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from attrs import evolve

from agentrepl.core.config.front_matter import split_front_matter
from agentrepl.core.config.markdown_files import (
    MAX_OF_A_KIND,
    UnusableFile,
    files_of,
    find_places,
    read_markdown,
)
from agentrepl.core.config.trust import Trust, TrustStore
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.folders import config_folder, state_folder
from agentrepl.core.fs.repository import project_root


@frozen
class CommandGrants:
    """Holds what the commands and skills of one place, such as `.claude`, would allow."""

    place: Path
    lines: Mapping[str, str]  # by the digest of each file: its name and its tools

    @property
    def text(self) -> str:
        lines = "".join(f"  {line}\n" for line in self.lines.values())
        return f"Allowed without asking, in that command's turn:\n{lines}"

    @property
    def digest(self) -> str:
        return Trust.of(" ".join(self.lines)).digest

    @property
    def is_waiting(self) -> bool:
        stored = _store().get(self.place)
        return stored.refused != self.digest and not self.lines.keys() <= set(stored.rules)

    def record(self, trust: Trust) -> None:
        """Store the user's answer about these files. Raises `UsageError`."""
        _store().put(self.place, evolve(trust, rules=tuple(self.lines) if trust.digest else ()))


def find_command_grants(workspace: Path) -> Iterator[CommandGrants]:
    """Yield what needs trust in each place. A file that cannot be used is named later."""
    for place in find_places(workspace, project_root(workspace)):
        if place != config_folder() and (lines := dict(_lines(place))):
            yield CommandGrants(place, lines)


def is_trusted(place: Path, text: str) -> bool:
    """Say whether the `allowed-tools` of a file with this text apply."""
    return place == config_folder() or Trust.of(text).digest in _store().get(place).rules


def _lines(place: Path) -> Iterator[tuple[str, str]]:
    for kind in ("commands", "skills"):
        for path in islice(files_of(place, kind), MAX_OF_A_KIND):
            with suppress(UnusableFile):
                text, _ = read_markdown(path)
                if tools := split_front_matter(text)[0].items("allowed-tools"):
                    name = os.path.relpath(path, place).removesuffix("/SKILL.md")
                    yield Trust.of(text).digest, f"{name}: {', '.join(tools)}"


def _store() -> TrustStore:
    return TrustStore(state_folder() / "command-trust")
