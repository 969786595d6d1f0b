"""The user's own commands around a call and at the end of a turn."""
