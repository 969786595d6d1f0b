"""A conversation on disk, as a list or a picker shows it."""

from pathlib import Path

from agentrepl.records import frozen

OURS = "agentrepl"


@frozen(kw_only=True)
class Listing:
    agent: str  # whose log it is: `OURS`, "Claude Code", "Codex", "Gemini CLI" or "pi"
    id: str
    path: Path
    title: str  # its name, or else its first prompt
    folder: str  # where it worked; empty if the log does not say
    modified: float
    size_bytes: int
