"""Each subcommand, with its flags. What it needs is imported only when it runs."""

from abc import ABC, abstractmethod
from argparse import ArgumentParser, Namespace

from agentrepl.collecting import without_collecting
from agentrepl.usage.flags import add_layouts, add_mode


class Subcommand(ABC):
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
        """Returns the exit code."""


class _Demo(Subcommand):
    synopsis = "demo"
    gist = "a tour that needs no key: a scripted model, real tools"
    about = "A scripted model fixes a bug in a scratch project. It needs no key."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_layouts(parser)

    def run(self, options: Namespace) -> int:
        from agentrepl.launch.demo import demo

        return demo(options.layout)


class _List(Subcommand):
    synopsis = "list"
    gist = "this folder's conversations; --all, --delete ID"
    about = "List this folder's conversations, the newest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_mutually_exclusive_group().add_argument
        add("--all", action="store_true", help="those of every folder")
        add("--delete", metavar="ID", help="delete one, with all that it stored")

    def run(self, options: Namespace) -> int:
        from agentrepl.launch.listing import delete_conversation, list_conversations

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
        with without_collecting():
            from agentrepl.launch.view import view

        return view(options.log, follows=options.follow, layout=options.layout)


class _Export(Subcommand):
    synopsis = "export FILE|ID"
    gist = "write a conversation as markdown, HTML, JSON or text"
    about = "Write any log that `view` opens as a document, calls included."

    def add_arguments(self, parser: ArgumentParser) -> None:
        from agentrepl.export.formats import FORMATS

        add = parser.add_argument
        add("log", metavar="FILE|ID|-", help="a file, a conversation's id, or - for stdin")
        add("--format", choices=list(FORMATS), help="without it, by the suffix of OUT, else md")
        add("-o", dest="out", metavar="OUT", help="the file to write, in place of stdout")
        add("--no-mask", action="store_true", help="keep what looks like a secret")

    def run(self, options: Namespace) -> int:
        from agentrepl.launch.export import export_log

        return export_log(options.log, options.format, options.out, masks=not options.no_mask)


class _Doctor(Subcommand):
    synopsis = "doctor"
    gist = "check the set-up, and say how to mend it"
    about = (
        "Check what agentrepl needs, and say how to mend it. It starts the MCP servers, and sends "
        "nothing to the API."
    )

    def run(self, options: Namespace) -> int:
        from agentrepl.launch.doctor import doctor

        return doctor()


class _Trust(Subcommand):
    synopsis = "trust"
    gist = "let this project's settings apply"
    about = "Let .agentrepl/config.toml and .mcp.json apply as they stand, and print them."

    def run(self, options: Namespace) -> int:
        from agentrepl.launch.trust import trust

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
        from agentrepl.launch.policy_check import check

        return check(options.command, options.mode)


SUBCOMMANDS = {
    each.name: each
    for each in (_Demo(), _List(), _View(), _Export(), _Doctor(), _Trust(), _Policy())
}
