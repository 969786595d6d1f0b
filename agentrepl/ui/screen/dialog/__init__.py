"""The dialog package."""
