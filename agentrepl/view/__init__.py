"""The view package."""
