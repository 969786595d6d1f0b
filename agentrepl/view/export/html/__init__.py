"""The html package."""
