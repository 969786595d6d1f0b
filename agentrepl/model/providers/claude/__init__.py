"""The claude package."""
