"""The transcript on the screen: what is in sight, moving, searching, and acting on a row."""
