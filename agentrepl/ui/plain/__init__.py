"""The plain package."""
