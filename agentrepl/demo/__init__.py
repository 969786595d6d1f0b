"""A scripted model that drives the real loop and tools in a scratch project."""
