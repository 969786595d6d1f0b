"""The instructions package."""
