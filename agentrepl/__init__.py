"""A terminal coding agent for Claude. The public API is `__all__` and nothing else."""

__version__ = "0.1.0"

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
    from agentrepl.api.logs import load
    from agentrepl.api.running import run
    from agentrepl.calls import Call
    from agentrepl.formatters.plugins import formatter
    from agentrepl.formatters.view import View
    from agentrepl.headless.vocabulary import CallEvent, Event, ResultEvent, TextEvent
    from agentrepl.render.blocks import Code, Markdown

_HOMES = {
    "Call": "calls",
    "CallEvent": "headless.vocabulary",
    "Code": "render.blocks",
    "Event": "headless.vocabulary",
    "Markdown": "render.blocks",
    "ResultEvent": "headless.vocabulary",
    "TextEvent": "headless.vocabulary",
    "View": "formatters.view",
    "formatter": "formatters.plugins",
    "load": "api.logs",
    "run": "api.running",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'agentrepl' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"agentrepl.{_HOMES[name]}"), name)
