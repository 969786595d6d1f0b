"""The command line. Nothing heavy is imported until it is known to be needed."""

import signal
import sys
from collections.abc import Sequence

from agentrepl.cli.args import SUBCOMMANDS, main_parser
from agentrepl.core.runtime.errors import UsageError, log_to_file, report_crash, tell
from agentrepl.core.runtime.gc_tuning import enable_tuning, without_collecting


def main() -> None:
    enable_tuning()
    try:
        code = run(sys.argv[1:])
        # A Ctrl-C too many would be raised wherever the interpreter's exit happens to be.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        code = 130

    from agentrepl.core.runtime.threads import exit_process

    exit_process(code)


def run(arguments: Sequence[str]) -> int:
    words = list(arguments)
    log_to_file()
    try:
        if words and (subcommand := SUBCOMMANDS.get(words[0])):
            return subcommand.run(subcommand.parser().parse_args(words[1:]))
        return _converse(words)
    except UsageError as error:
        tell(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # noqa: BLE001
        report_crash(error)
        return 1


def _converse(words: list[str]) -> int:
    parser = main_parser()
    end = words.index("--") if "--" in words else len(words)
    options = parser.parse_intermixed_args(words[:end])
    if shell := vars(options).pop("completions"):
        from agentrepl.cli.completions import script

        print(script(shell), end="")
        return 0
    for name in ("output", "max_turns", "max_cost"):
        if getattr(options, name) is not None and not options.prints:
            parser.error(f"--{name.replace('_', '-')} needs -p")
    options.prompt = " ".join([*options.prompt, *words[end + 1 :]])

    with without_collecting():
        from agentrepl.cli.conversation import converse
        from agentrepl.cli.options import Options

    return converse(Options(**vars(options)))
