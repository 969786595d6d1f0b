"""Every format that can be read. The first that recognises a record has the whole log."""

from agentrepl.importers import claude_code, codex, gemini, messages, ours, pi
from agentrepl.importers.recorder import Format

FORMATS: tuple[Format, ...] = (
    ours.FORMAT,
    claude_code.FORMAT,
    codex.FORMAT,
    gemini.FORMAT,
    pi.FORMAT,
    messages.FORMAT,
)
