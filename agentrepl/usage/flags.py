"""The flags that several commands share."""

import argparse


def add_mode(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mode",
        choices=("ask", "edits", "plan", "auto", "bypass"),
        metavar="MODE",
        help="what runs unasked: ask (reads; the default), edits (and file edits), auto (and "
        "sandboxed commands), plan (reads; the rest is blocked) or bypass (all but deny rules)",
    )


def add_layouts(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    for layout, does in (
        ("inline", "print into the terminal's own scrollback"),
        ("plain", "plain lines, for screen readers and dumb terminals"),
    ):
        group.add_argument(
            f"--{layout}", dest="layout", action="store_const", const=layout, help=does
        )
