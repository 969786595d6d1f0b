"""The standalone package."""
