"""From the terminal's bytes to an action: keys, their table and focus, typing, the mouse."""
