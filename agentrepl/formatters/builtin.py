"""The formatters that come with agentrepl. The first name is ours; the rest are other agents'."""

from agentrepl.formatters.view import Formatter

BUILTIN: tuple[Formatter, ...] = ()
