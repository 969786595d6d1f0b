"""A conversation as one web page that needs nothing else."""
