"""This module declares every flag and subcommand.

A subcommand imports its code only when it runs, so `--help` and `--version` load none of it.
"""

import argparse
from abc import ABC, abstractmethod
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Literal

from agentrepl import __version__
from agentrepl.cli.gc_tuning import begin_loading

Output = Literal["text", "json", "jsonl"]

_COLUMN = 24  # where argparse begins the help of a flag
_EPILOG = """\
Settings are in ~/.config/agentrepl/config.toml and .agentrepl/config.toml.
Claude's key comes from ANTHROPIC_API_KEY. The other built-in providers are
openai, openrouter, gemini, deepseek, ollama and llamacpp.
Put -- before a prompt that is a command's name.
Exit codes: 0 done, 1 failed, 2 usage or configuration, 130 interrupted."""
_WITH = "run another agent behind this screen: claude, codex, gemini, opencode or [acp.NAME]"
_MODEL = "a Claude model's id, or PROVIDER:MODEL"
_RULE_FLAGS = (
    ("--allow", "RULE", "let such calls run unasked, as in 'bash(pytest *)'"),
    ("--deny", "RULE", "block such calls"),
)
_FOLDER_FLAG = "--add-dir", "DIR", "count another folder as part of the workspace"
_MAX_TURNS = "make at most N model requests, those of subagents and summaries included"
_MAX_COST = "make no further request once this many dollars are spent"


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


class Subcommand(ABC):
    """Describes one subcommand to the parser and the help, and runs it."""

    synopsis: str  # its name comes first
    gist: str  # for the list in `agentrepl --help`
    about: str

    @property
    def name(self) -> str:
        return self.synopsis.split()[0]

    def parser(self) -> ArgumentParser:
        parser = ArgumentParser(
            prog=f"agentrepl {self.name}", description=self.about, allow_abbrev=False
        )
        self.add_arguments(parser)
        return parser

    def add_arguments(self, parser: ArgumentParser) -> None:  # noqa: B027 (some take none)
        pass

    @abstractmethod
    def run(self, options: Namespace) -> int:
        """Run the subcommand, and return the exit code."""


class _Demo(Subcommand):
    synopsis = "demo"
    gist = "a tour that needs no key: a scripted model, real tools"
    about = "A scripted model fixes a bug in a scratch project. It needs no key."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_layouts(parser)

    def run(self, options: Namespace) -> int:
        from agentrepl.cli.commands.demo import demo

        return demo(options.layout)


class _List(Subcommand):
    synopsis = "list"
    gist = "this folder's conversations; --all, --delete ID"
    about = "List this folder's conversations, the newest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_mutually_exclusive_group().add_argument
        add("--all", action="store_true", help="list those of every folder")
        add("--delete", metavar="ID", help="delete a conversation and all that it stored")

    def run(self, options: Namespace) -> int:
        from agentrepl.cli.commands.list import delete_conversation, list_conversations

        if options.delete is not None:
            return delete_conversation(options.delete)
        return list_conversations(is_all=options.all)


class _View(Subcommand):
    synopsis = "view [FILE|ID]"
    gist = "browse a log of this or another agent; no key is needed"
    about = (
        "Browse a log of agentrepl, Claude Code, Codex, Gemini CLI or pi, or a list of "
        "Anthropic messages. It needs no key, and never writes to the log."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add(
            "log",
            nargs="?",
            metavar="FILE|ID|-",
            help="without one, choose from all that are found",
        )
        add("--follow", action="store_true", help="keep reading as the log grows")
        add("--plain", dest="layout", action="store_const", const="plain", help="print it as lines")

    def run(self, options: Namespace) -> int:
        begin_loading()
        from agentrepl.cli.commands.view import view

        return view(options.log, follows=options.follow, layout=options.layout)


class _Export(Subcommand):
    synopsis = "export FILE|ID"
    gist = "write a conversation as markdown, HTML, JSON or text"
    about = "Write any log that `view` opens as a document, calls included."

    def add_arguments(self, parser: ArgumentParser) -> None:
        from agentrepl.view.export.formats import FORMATS

        add = parser.add_argument
        add("log", metavar="FILE|ID|-", help="a file, a conversation's id, or - for stdin")
        add("--format", choices=list(FORMATS), help="by default, the suffix of OUT, or else md")
        add("-o", dest="out", metavar="OUT", help="the file to write, in place of stdout")
        add("--no-mask", action="store_true", help="keep what looks like a secret")

    def run(self, options: Namespace) -> int:
        from agentrepl.cli.commands.export import export_log

        return export_log(options.log, options.format, options.out, masks=not options.no_mask)


class _Acp(Subcommand):
    synopsis = "acp"
    gist = "serve the agent to an editor, such as Zed or Neovim"
    about = (
        "Serve the agent on stdin and stdout, over the Agent Client Protocol. An editor runs this."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--model", metavar="M", help=_MODEL)
        add_mode(parser)
        _add_repeated(parser, _RULE_FLAGS)

    def run(self, options: Namespace) -> int:
        begin_loading()
        from agentrepl.cli.acp.server import serve
        from agentrepl.cli.options import Options

        return serve(Options(**vars(options)))


class _Doctor(Subcommand):
    synopsis = "doctor"
    gist = "check the set-up, and say how to mend it"
    about = (
        "Check what agentrepl needs, and say how to mend it. It starts the MCP servers, and sends "
        "nothing to the API."
    )

    def run(self, options: Namespace) -> int:
        from agentrepl.cli.commands.doctor import doctor

        return doctor()


class _Trust(Subcommand):
    synopsis = "trust"
    gist = "let this project's settings apply"
    about = (
        "Trust the present content of .agentrepl/config.toml, .mcp.json and Claude Code's "
        "settings, your own included, and print it."
    )

    def run(self, options: Namespace) -> int:
        from agentrepl.cli.commands.trust import trust

        return trust()


class _Policy(Subcommand):
    synopsis = "policy check COMMAND"
    gist = "say whether a command would run unasked, and why"
    about = "Try out the policy."

    def add_arguments(self, parser: ArgumentParser) -> None:
        about = "Print the decision about a command, and the reasons. Nothing is run."
        checker = parser.add_subparsers(required=True).add_parser(
            "check", help=about, description=about, allow_abbrev=False
        )
        checker.add_argument("command", metavar="COMMAND", help="a shell command, in quotes")
        add_mode(checker)

    def run(self, options: Namespace) -> int:
        from agentrepl.cli.commands.policy_check import check

        return check(options.command, options.mode)


SUBCOMMANDS = {
    each.name: each
    for each in (_Demo(), _List(), _View(), _Export(), _Acp(), _Doctor(), _Trust(), _Policy())
}


def main_parser() -> argparse.ArgumentParser:
    """Return the parser of `agentrepl` itself, which holds a conversation."""
    parser = argparse.ArgumentParser(
        prog="agentrepl",
        description="A terminal coding agent whose every call you can open, search and undo.",
        epilog=f"commands:\n{''.join(map(_listed, SUBCOMMANDS.values()))}\n{_EPILOG}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("prompt", nargs="*", metavar="PROMPT", help="the first prompt")
    add("-p", dest="prints", action="store_true", help="print the answer and exit; stdin is added")
    _add_scripting(parser)
    _add_resuming(parser)
    add("-w", "--worktree", action="store_true", help="work in a new git worktree, on a new branch")
    add("--model", metavar="M", help=_MODEL)
    add("--with", dest="agent", metavar="NAME", help=_WITH)
    add("--base-url", metavar="URL", help="another address for the provider of --model")
    add(
        "--effort",
        choices=("low", "medium", "high", "xhigh", "max"),
        metavar="LEVEL",
        help="how hard the model thinks: low, medium, high, xhigh or max",
    )
    add_mode(parser)
    _add_repeated(parser, (*_RULE_FLAGS, _FOLDER_FLAG))
    add("--tools", metavar="a,b", help="offer the model these tools and no others")
    add("--system", metavar="TEXT", help="replace the system prompt")
    add("--append-system", metavar="TEXT", help="add to the system prompt")
    add_layouts(parser)
    add("--completions", choices=("bash", "zsh", "fish"), help="print a shell's completion script")
    add("--version", action="version", version=f"agentrepl {__version__}")
    return parser


def _listed(subcommand: Subcommand) -> str:
    """Return a subcommand's entry in `agentrepl --help`."""
    usage = f"  agentrepl {subcommand.synopsis}"
    if len(usage) + 2 > _COLUMN:
        return f"{usage}\n{'':{_COLUMN}}{subcommand.gist}\n"
    return f"{usage:{_COLUMN}}{subcommand.gist}\n"


def _add_repeated(parser: ArgumentParser, flags: Iterable[tuple[str, str, str]]) -> None:
    for flag, value, does in flags:
        parser.add_argument(
            flag, action="append", default=[], metavar=value, help=f"{does}; may be repeated"
        )


def _add_scripting(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("with -p").add_argument
    add("--output", choices=("text", "json", "jsonl"), help="print text, JSON or JSON lines")
    add("--output-schema", metavar="FILE", help="answer in JSON that fits this schema, or fail")
    add("--max-turns", type=_above_zero(int, "a whole number"), metavar="N", help=_MAX_TURNS)
    add("--max-cost", type=_above_zero(float, "a number"), metavar="USD", help=_MAX_COST)


def _above_zero(kind: Callable[[str], float], noun: str) -> Callable[[str], float]:
    """Return an argparse type that takes only finite numbers above zero."""

    def parse(text: str) -> float:
        with suppress(ValueError):
            if 0 < kind(text) < float("inf"):
                return kind(text)
        raise argparse.ArgumentTypeError(f"must be {noun} above 0, not {text!r}")

    return parse


def _add_resuming(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    does = "resume this folder's latest conversation"
    add("-c", "--continue", dest="continues", action="store_true", help=does)
    does = "resume by id, from a list, or from another agent's log file"
    add("-r", "--resume", nargs="?", const="", metavar="ID", help=does)
    parser.add_argument("--fork", action="store_true", help="with -c or -r: go on in a copy")
