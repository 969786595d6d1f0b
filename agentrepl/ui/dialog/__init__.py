"""A question on the screen: its queue, its box, its keys and their guard."""
