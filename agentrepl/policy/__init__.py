"""Effects and a mode go in, a decision comes out."""
