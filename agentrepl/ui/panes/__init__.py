"""The full-screen pane and the side pane, and what they show."""
