"""The prompt package."""
