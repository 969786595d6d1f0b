"""The browsing package."""
