"""What one part of a command does."""

from enum import Enum, auto
from pathlib import Path

from agentrepl.policy.commands.words import Word
from agentrepl.policy.decision import Risk
from agentrepl.policy.trees import Tree
from agentrepl.records import frozen

Words = tuple[Word, ...]


class Kind(Enum):
    PROVEN = auto()  # it does nothing but touch the paths that it names
    REVEALS = auto()  # it changes nothing, but may show a secret
    RUNS = auto()  # it may do anything, and a rule can allow it
    OPAQUE = auto()  # no one can say what would run, so no pattern can allow it


@frozen
class Act:
    kind: Kind
    note: str
    risk: Risk = Risk.NONE
    subject: str = ""
    forms: tuple[Words, ...] = ()  # an allow rule may match any; the first is the one to propose
    spellings: tuple[Words, ...] = ()  # a deny rule may match any
    is_guess: bool = False  # picked out of text that is not understood; it can only tighten
    reads_unknown: bool = False  # it is a reader, of files that cannot be named
    reads: tuple[Path, ...] = ()
    lists: tuple[Path, ...] = ()  # it learns of these, but not what is in a file
    mentions: tuple[Path, ...] = ()  # files among the arguments of a program that is not known
    trees: tuple[Tree, ...] = ()
    writes: tuple[Path, ...] = ()
    deletes: tuple[Path, ...] = ()


@frozen
class Place:
    """Where a command runs. `folder` is None once a `cd` cannot be followed."""

    root: Path
    folder: str | None
