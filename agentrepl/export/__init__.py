"""A transcript as a document."""
