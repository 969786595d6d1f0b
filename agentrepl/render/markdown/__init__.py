"""Markdown as it streams: `rows` reads it, `sheet` draws it, and `chapters` cuts up a long text."""
