"""A function for each command's parser. Only the one that is needed is built."""

import argparse
from collections.abc import Callable
from contextlib import suppress

from agentrepl import __version__

_EPILOG = """\
commands:
  agentrepl demo        a tour that needs no key: a scripted model, real tools
  agentrepl list        this folder's conversations; --all, --delete ID
  agentrepl view [LOG]  browse a log of this or another agent; no key is needed
  agentrepl export FILE|ID
                        write a conversation as markdown, HTML, JSON or text
  agentrepl doctor      check the set-up, and say how to mend it
  agentrepl trust       let this project's settings apply
  agentrepl policy check COMMAND
                        say whether a command would run unasked, and why

Settings are in ~/.config/agentrepl/config.toml and .agentrepl/config.toml.
The key comes from ANTHROPIC_API_KEY. Put -- before a prompt that is a command's name.
Exit codes: 0 done, 1 failed, 2 usage or configuration, 130 interrupted."""
_MAX_TURNS = "make at most N model requests, those of subagents and summaries included"
_MAX_COST = "make no further request once this many dollars are spent"


def main_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="agentrepl",
        description="A terminal coding agent for Claude.",
        epilog=_EPILOG,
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
    _add_mode(parser)
    add("--tools", metavar="a,b", help="offer the model these tools and no others")
    add("--system", metavar="TEXT", help="replace the system prompt")
    _add_layouts(parser)
    add("--completions", choices=("bash", "zsh", "fish"), help="print a shell's completion script")
    add("--version", action="version", version=f"agentrepl {__version__}")
    return parser


def _demo() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="agentrepl demo",
        description="A scripted model fixes a bug in a scratch project. It needs no key.",
    )
    _add_layouts(parser)
    return parser


def _list() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="agentrepl list",
        description="List this folder's conversations, the newest first.",
        allow_abbrev=False,
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--all", action="store_true", help="those of every folder")
    add("--delete", metavar="ID", help="delete one, with all that it stored")
    return parser


def _view() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="agentrepl view",
        description="Browse a log of agentrepl, Claude Code, Codex, Gemini CLI or pi, or a list of "
        "Anthropic messages. It needs no key, and never writes to the log.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("log", nargs="?", metavar="FILE|ID|-", help="without one, choose from all that are found")
    add("--follow", action="store_true", help="keep reading as the log grows")
    add("--plain", dest="layout", action="store_const", const="plain", help="print it as lines")
    return parser


def _export() -> argparse.ArgumentParser:
    from agentrepl.export.formats import FORMATS

    parser = argparse.ArgumentParser(
        prog="agentrepl export",
        description="Write any log that `view` opens as a document, calls included.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("log", metavar="FILE|ID|-", help="a file, a conversation's id, or - for stdin")
    add("--format", choices=list(FORMATS), help="without it, by the suffix of OUT, else md")
    add("-o", dest="out", metavar="OUT", help="the file to write, in place of stdout")
    add("--no-mask", action="store_true", help="keep what looks like a secret")
    return parser


def _trust() -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog="agentrepl trust",
        description="Let .agentrepl/config.toml and .mcp.json apply as they stand, and print them.",
    )


def _policy() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="agentrepl policy", description="Try out the policy.")
    about = "Print the decision about a command, and the reasons. Nothing is run."
    checker = parser.add_subparsers(required=True).add_parser(
        "check", help=about, description=about, allow_abbrev=False
    )
    checker.add_argument("command", metavar="COMMAND", help="a shell command, in quotes")
    _add_mode(checker)
    return parser


def _doctor() -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog="agentrepl doctor",
        description="Check what agentrepl needs, and say how to mend it. It starts the MCP "
        "servers, and sends nothing to the API.",
    )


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


def _add_mode(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mode",
        choices=("ask", "edits", "plan", "auto", "bypass"),
        metavar="MODE",
        help="what runs unasked: ask (reads; the default), edits (and file edits), auto (and "
        "sandboxed commands), plan (reads; the rest is blocked) or bypass (all but deny rules)",
    )


def _add_layouts(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    for layout, does in (
        ("inline", "print into the terminal's own scrollback"),
        ("plain", "plain lines, for screen readers and dumb terminals"),
    ):
        group.add_argument(
            f"--{layout}", dest="layout", action="store_const", const=layout, help=does
        )


SUBCOMMANDS: dict[str, Callable[[], argparse.ArgumentParser]] = {
    "demo": _demo,
    "doctor": _doctor,
    "export": _export,
    "list": _list,
    "policy": _policy,
    "trust": _trust,
    "view": _view,
}
