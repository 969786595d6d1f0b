"""Drives real agents through `agentrepl --with`. Start at `__main__`, and then read `visit`."""
