"""From finished lines to the terminal's bytes, and when a frame is painted."""
