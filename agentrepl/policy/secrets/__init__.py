"""The secrets package."""
