"""Logs of any agent as events, with one module per format."""
