"""The panes package."""
