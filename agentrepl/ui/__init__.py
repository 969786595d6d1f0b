"""The prompt_toolkit application."""
