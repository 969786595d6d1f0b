"""Defines the policy's answer about one call."""

from enum import IntEnum, StrEnum
from pathlib import Path

from attrs import field

from agentrepl.core.effects import FileImpact
from agentrepl.core.frozen import frozen


class Mode(StrEnum):
    """Sets how much runs unasked."""

    ASK = "ask"
    EDITS = "edits"
    PLAN = "plan"
    AUTO = "auto"
    BYPASS = "bypass"


class Verdict(StrEnum):
    """Says whether a call may run. The members go from the mildest to the strictest."""

    ALLOW = "allow"
    NOTIFY = "notify"  # it runs, with a mark on its row
    ASK = "ask"
    ASK_TWICE = "ask_twice"  # the user must type "yes"
    DENY = "deny"

    @property
    def runs_unasked(self) -> bool:
        return self in (Verdict.ALLOW, Verdict.NOTIFY)


class Risk(IntEnum):
    NONE = 0
    LOW = 1
    MEDIUM = 2
    HIGH = 3
    CRITICAL = 4


@frozen
class Finding:
    """Holds the verdict on one part of a call: a simple command, a redirect, a path or a URL."""

    subject: str  # as it was written
    verdict: Verdict
    risk: Risk
    note: str  # a short phrase: "reads only", "deletes build/"
    rule: str = field(default="", kw_only=True)  # the one that decided, if any did
    # Resolved paths that the part is known to touch. It may touch others, unless it only reads.
    reads: tuple[Path, ...] = field(default=(), kw_only=True)
    writes: tuple[Path, ...] = field(default=(), kw_only=True)
    deletes: tuple[Path, ...] = field(default=(), kw_only=True)


@frozen
class Decision:
    """Holds the verdict on a whole call, which is the strictest of its findings."""

    verdict: Verdict
    reason: str  # a short phrase about the call, such as "writes src/a.py"
    risk: Risk = Risk.NONE
    findings: tuple[Finding, ...] = field(default=(), kw_only=True)
    rule: str = field(default="", kw_only=True)
    # Rules that together would let this call run unasked. Empty where no rule should, or could.
    proposals: tuple[str, ...] = field(default=(), kw_only=True)
    is_read_only: bool = field(default=False, kw_only=True)  # proven to change nothing
    is_sandboxed: bool = field(default=False, kw_only=True)  # it must run inside the sandbox
    repository: Path | None = field(default=None, kw_only=True)  # whose .git it may write in there
    impact: FileImpact = field(default=FileImpact(), kw_only=True)  # of a command


@frozen
class DiskCheck:
    """Tells the user, in a dialog, something that was looked up on disk."""

    text: str
    is_warning: bool
    is_loss: bool = field(default=False, kw_only=True)  # something would be gone for good
