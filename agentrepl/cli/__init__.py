"""This package is the program: arguments come in, and an exit code goes out.

`main` parses the flags of `args`, and hands over to one of `commands/` or to `startup.converse`.
Start reading there.

- Setting up: `options` holds the flags, `project` loads the settings, and `first_run` meets a user
  who has no key. `guard_check` warns of rules and hooks that do not hold.
- Opening: `logs` finds the log, `conversations` gives it a session, and `wiring` builds the agent.
  `tabs` does so for further tabs, and `worktrees` moves a conversation into one.
- Showing: `layouts` starts a front end, and `acp/` serves an editor. `headless` is `-p` and `api`
  is `agentrepl.run`; both tell scripts the events of `script_events`. `pipes` reads a piped
  prompt and prints a result.
- `claude_flags` and `claude_summary` speak of Claude Code's flags and settings. `completions`
  writes the shells' scripts, and `demo/` is the tour.

What must stay true:
- Only this package joins the agent to a front end, and no other package imports it.
- Only `gc_tuning` tunes the interpreter, and only under `main`, never for a Python caller.
- `--help` imports nothing heavy, `-p` nothing that draws, and the first frame does not wait for
  the agent. An import inside a function is there for one of those reasons.
"""

import signal
import sys
from collections.abc import Sequence

from agentrepl.cli.args import SUBCOMMANDS, main_parser
from agentrepl.cli.gc_tuning import begin_loading, enable_tuning
from agentrepl.core.runtime.errors import UsageError, log_to_file, report_crash, tell


def main() -> None:
    """Run the command line, and end the process."""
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
    """Run the command line with these arguments, and return the exit code."""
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
    options, unknown = parser.parse_known_intermixed_args(words[:end])
    if unknown:
        from agentrepl.cli.claude_flags import advice_on

        if advice := advice_on(unknown):
            raise UsageError(advice)
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if shell := vars(options).pop("completions"):
        from agentrepl.cli.completions import script

        print(script(shell), end="")
        return 0
    for name in ("output", "output_schema", "max_turns", "max_cost"):
        if getattr(options, name) is not None and not options.prints:
            parser.error(f"--{name.replace('_', '-')} needs -p")
    options.prompt = " ".join([*options.prompt, *words[end + 1 :]])

    begin_loading()  # until the session is made
    from agentrepl.cli.options import Options
    from agentrepl.cli.startup import converse

    return converse(Options(**vars(options)))
