"""The importers package."""
