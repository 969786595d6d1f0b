"""The fs package."""
