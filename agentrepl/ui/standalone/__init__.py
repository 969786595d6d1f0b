"""Screens of their own, for a choice that is made before a conversation opens."""
