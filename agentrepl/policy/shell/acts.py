"""Defines the `Act`, which says what one part of a command does, and the `Word`s that it has.

Rules are matched against these, so the policy needs no more of this package until a command comes.
"""

import os
import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from pathlib import Path

from agentrepl.core.decision import Risk
from agentrepl.core.effects import Effects, FileImpact
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.shell.trees import Tree

SHELLS = frozenset({"bash", "sh", "zsh", "dash", "ksh", "fish"})
TAKE_CODE = SHELLS | {"eval", "source", "."}
INTERPRETER = re.compile(r"(python|pypy|ruby|perl|php|lua)[\d.]*|node(js)?|deno|bun|osascript")


@frozen
class Word:
    """Holds one argument after expansion, with how much is known of it."""

    text: str  # of a word that is not known, a sketch such as "$name/x"
    is_known: bool = True
    is_single: bool = True  # it cannot become several words, or none
    is_glob: bool = False
    matches: tuple[str, ...] = ()  # of a glob
    is_match: bool = False  # one of several, whose order depends on the locale
    found_in: tuple[Tree, ...] = ()  # it stands for files that `find` meets there
    with_commit: str = ""  # its text, if all that is not known of it is a `COMMIT`

    @property
    def is_plain(self) -> bool:
        return self.is_known and not (self.is_glob or self.is_match)


Words = tuple[Word, ...]


def program_name(word: Word) -> str:
    return os.path.basename(word.text).lower()  # macOS finds `RM` too


class ActKind(Enum):
    """Says how much is known of what an act does."""

    PROVEN = auto()  # it does nothing but touch the paths that it names
    REVEALS = auto()  # it changes nothing, but may show a secret
    RUNS = auto()  # it may do anything, and a rule can allow it
    OPAQUE = auto()  # no one can say what would run, so no pattern can allow it


@frozen
class Act:
    """Describes what one simple command or redirect does. `note` says it to the user."""

    kind: ActKind
    note: str
    risk: Risk = Risk.NONE
    subject: str = ""
    forms: tuple[Words, ...] = ()  # an allow rule may match any; the first is the one to propose
    deep_forms: int = 0  # so many of the first forms lie behind what Claude Code does not unwrap
    spellings: tuple[Words, ...] = ()  # a deny rule may match any
    is_guess: bool = False  # picked out of text that is not understood; it can only tighten
    reads_unknown: bool = False  # it is a reader, of files that cannot be named
    reads: tuple[Path, ...] = ()
    lists: tuple[Path, ...] = ()  # it learns of these, but not what is in a file
    mentions: tuple[Path, ...] = ()  # files among the arguments of a program that is not known
    trees: tuple[Tree, ...] = ()
    writes: tuple[Path, ...] = ()
    deletes: tuple[Path, ...] = ()
    sweeps: tuple[Path, ...] = ()  # it deletes the ignored files in these
    keeps_content: bool = False  # of what it writes, as appending or `chmod` does
    is_exact: bool = False  # it runs, and yet changes nothing but what it names
    only_creates: bool = False  # empty files or folders, which it names: no more than an edit
    only_copies: bool = False  # the old files that it makes appear stay where they were, too
    pushes: bool = False
    installs: bool = False  # it adds or removes packages, where a snapshot seldom reaches
    is_instant: bool = False  # it is over at once, though it is not exact
    is_late: bool = False  # it writes, and may do so after a part that is slow
    discards: tuple[Path, ...] = ()  # files that it replaces from a copy of its own, as git does
    repository: Path | None = None  # the top of the one that git runs in
    plain_git: str = ""  # its subcommand, if it is git with nothing that could start other code
    needs_consent: bool = False  # the sandbox would not contain it

    @property
    def is_quick(self) -> bool:
        sleeps = any(words[0].text == "sleep" for words in self.spellings)
        return self.is_exact or self.is_instant or (self.kind is ActKind.PROVEN and not sleeps)


def acts_of(effects: Effects, workspace: Workspace, cwd: Path) -> list[Act]:
    """Return the acts of a call's command, if it has one. The first command loads the analyser."""
    if effects.runs is None:
        return []
    from agentrepl.policy.shell.interpreter import analyze_command

    return analyze_command(effects.runs, workspace, cwd)


def impact_of(acts: Sequence[Act], command: str) -> FileImpact:
    """Gather what the parts of a command are seen to do to files."""

    def each(groups: Iterable[tuple[Path, ...]]) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(path for group in groups for path in group))

    open_ended = [a for a in acts if a.kind in (ActKind.RUNS, ActKind.OPAQUE) and not a.is_exact]
    written = each(act.discards + act.writes for act in acts)
    late = set(each(act.discards + act.writes for act in acts if act.is_late))
    return FileImpact(
        deletes=each(act.deletes for act in acts),
        overwrites=each(act.discards + act.writes for act in acts if not act.keeps_content),
        alters=each(act.writes for act in acts if act.keeps_content),
        mentions=each(act.mentions for act in open_ended),
        sweeps=each(act.sweeps for act in acts),
        copies=each(act.writes for act in acts if act.is_exact),
        early=tuple(path for path in written if path not in late),
        command=command,
        folders=each(act.lists for act in open_ended),
        is_exact=not open_ended,
        may_move=not all(act.only_copies for act in open_ended),
        pushes=any(act.pushes for act in acts),
        installs=any(act.installs for act in acts),
    )


@frozen
class WorkingFolder:
    """Says where a command runs. `folder` is None once a `cd` cannot be followed."""

    workspace: Workspace
    folder: str | None

    @property
    def root(self) -> Path:
        return self.workspace.root
