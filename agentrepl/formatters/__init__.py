"""A pure function per tool, from a call to its view."""
