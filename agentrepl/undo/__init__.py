"""The undo package."""
