"""What stands behind `agentrepl.run` and `agentrepl.load`."""
