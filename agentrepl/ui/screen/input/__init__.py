"""The input package."""
