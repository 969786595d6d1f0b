"""A terminal coding agent for Claude. The public API is `__all__` and nothing else."""

__version__ = "0.1.0"

__all__ = ["__version__"]
