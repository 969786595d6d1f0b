"""Films the demo in a pseudo-terminal, and draws the film as an animated SVG."""
