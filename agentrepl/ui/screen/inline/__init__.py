"""The inline package."""
