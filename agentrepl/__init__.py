"""A terminal coding agent. The public API is `__all__` and nothing else."""

__version__ = "0.2.0"

__all__ = [
    "Call",
    "CallEvent",
    "Code",
    "Event",
    "Markdown",
    "ResultEvent",
    "TextEvent",
    "View",
    "__version__",
    "formatter",
    "load",
    "run",
]

# Type checkers know this name, and importing `typing` for it would slow `--version`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentrepl.cli.api import load, run
    from agentrepl.cli.script_events import CallEvent, Event, ResultEvent, TextEvent
    from agentrepl.core.calls import Call
    from agentrepl.view.formatters.plugins import formatter
    from agentrepl.view.formatters.view import View
    from agentrepl.view.text.blocks import Code, Markdown

_HOMES = {
    "Call": "core.calls",
    "CallEvent": "cli.script_events",
    "Code": "view.text.blocks",
    "Event": "cli.script_events",
    "Markdown": "view.text.blocks",
    "ResultEvent": "cli.script_events",
    "TextEvent": "cli.script_events",
    "View": "view.formatters.view",
    "formatter": "view.formatters.plugins",
    "load": "cli.api",
    "run": "cli.api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'agentrepl' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"agentrepl.{_HOMES[name]}"), name)
