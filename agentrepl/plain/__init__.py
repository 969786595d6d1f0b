"""The conversation as lines that are only ever added to, for screen readers and dumb terminals."""
