"""The formatters package."""
