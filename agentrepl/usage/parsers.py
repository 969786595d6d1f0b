"""The flags of `agentrepl` itself, which holds a conversation."""

import argparse
from collections.abc import Callable
from contextlib import suppress

from agentrepl import __version__
from agentrepl.usage.flags import add_layouts, add_mode
from agentrepl.usage.subcommands import SUBCOMMANDS, Subcommand

_COLUMN = 24  # where argparse begins the help of a flag
_EPILOG = """\
Settings are in ~/.config/agentrepl/config.toml and .agentrepl/config.toml.
The key comes from ANTHROPIC_API_KEY. Put -- before a prompt that is a command's name.
Exit codes: 0 done, 1 failed, 2 usage or configuration, 130 interrupted."""
_MAX_TURNS = "make at most N model requests, those of subagents and summaries included"
_MAX_COST = "make no further request once this many dollars are spent"


def main_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="agentrepl",
        description="A terminal coding agent for Claude.",
        epilog=f"commands:\n{''.join(map(_listed, SUBCOMMANDS.values()))}\n{_EPILOG}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("prompt", nargs="*", metavar="PROMPT", help="the first prompt")
    add("-p", dest="prints", action="store_true", help="print the answer and exit; stdin is added")
    _add_scripting(parser)
    _add_resuming(parser)
    add("--model", metavar="M", help="the model's id")
    add("--base-url", metavar="URL", help="another server that speaks the Messages API")
    add_mode(parser)
    add("--tools", metavar="a,b", help="offer the model these tools and no others")
    add("--system", metavar="TEXT", help="replace the system prompt")
    add_layouts(parser)
    add("--completions", choices=("bash", "zsh", "fish"), help="print a shell's completion script")
    add("--version", action="version", version=f"agentrepl {__version__}")
    return parser


def _listed(subcommand: Subcommand) -> str:
    usage = f"  agentrepl {subcommand.synopsis}"
    if len(usage) + 2 > _COLUMN:
        return f"{usage}\n{'':{_COLUMN}}{subcommand.gist}\n"
    return f"{usage:{_COLUMN}}{subcommand.gist}\n"


def _add_scripting(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("with -p").add_argument
    add("--output", choices=("text", "json", "jsonl"), help="the answer, an object, or a stream")
    add("--max-turns", type=_above_zero(int, "a whole number"), metavar="N", help=_MAX_TURNS)
    add("--max-cost", type=_above_zero(float, "a number"), metavar="USD", help=_MAX_COST)


def _above_zero(kind: Callable[[str], float], noun: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with suppress(ValueError):
            if 0 < kind(text) < float("inf"):
                return kind(text)
        raise argparse.ArgumentTypeError(f"must be {noun} above 0, not {text!r}")

    return parse


def _add_resuming(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("-c", "--continue", dest="continues", action="store_true", help="resume this folder's last")
    add("-r", "--resume", nargs="?", const="", metavar="ID", help="resume by id, or from a list")
    parser.add_argument("--fork", action="store_true", help="with -c or -r: go on in a copy")
