"""The draft at the prompt: its text, chips, menus, history and vi mode, and keeping it."""
