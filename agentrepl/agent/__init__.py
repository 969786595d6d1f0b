"""The loop between the model and the tools. It reports by events alone."""
