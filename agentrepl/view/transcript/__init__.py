"""The transcript package."""
