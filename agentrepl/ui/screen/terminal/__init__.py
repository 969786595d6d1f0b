"""This package puts finished lines on the terminal, in as few bytes as it can.

A layout's draw function returns a `canvas.Picture`. `renderer.LineRenderer` encodes its lines as
runs, compares them with the last frame's and writes the difference. Start with `renderer`.

- `frame_scheduler` decides when a frame is painted.
- `output` switches the terminal's modes, and asks it about itself.
- `colours` chooses the theme and the colour depth.

This is where we replace prompt_toolkit's cell-by-cell renderer, which is why its version is pinned.
Lines must arrive clean. An idle screen runs no timer, and every mode that is turned on is turned
off when the terminal is given back.
"""
