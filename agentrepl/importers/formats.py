"""Every format that can be read. The first that recognises a record has the whole log."""

from agentrepl.importers import claude_code, messages
from agentrepl.importers.recorder import Format

FORMATS: tuple[Format, ...] = (claude_code.FORMAT, messages.FORMAT)
