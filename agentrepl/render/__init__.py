"""Blocks of outside text, cleaned and laid out as lines of styled fragments."""
