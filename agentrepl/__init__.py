"""A terminal coding agent for Claude. The public API is `__all__` and nothing else."""

__version__ = "0.1.0"

__all__ = ["Call", "Code", "Markdown", "View", "__version__", "formatter"]

# Type checkers know this name, and importing `typing` for it would slow `--version`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentrepl.calls import Call
    from agentrepl.formatters.plugins import formatter
    from agentrepl.formatters.view import View
    from agentrepl.render.blocks import Code, Markdown

_HOMES = {
    "Call": "calls",
    "Code": "render.blocks",
    "Markdown": "render.blocks",
    "View": "formatters.view",
    "formatter": "formatters.plugins",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'agentrepl' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"agentrepl.{_HOMES[name]}"), name)
