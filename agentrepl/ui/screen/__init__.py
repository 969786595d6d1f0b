"""The screen package."""
