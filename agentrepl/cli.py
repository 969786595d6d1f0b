"""The command line. Nothing heavy is imported until it is known to be needed."""

import argparse
import gc
import sys
from collections.abc import Callable, Sequence

from agentrepl.collecting import without_collecting
from agentrepl.faults import UsageError, log_to_file, report_crash, tell
from agentrepl.usage.parsers import SUBCOMMANDS, main_parser


def main() -> None:
    code = run(sys.argv[1:])

    from agentrepl.background import leave

    leave(code)


def run(arguments: Sequence[str]) -> int:
    words = list(arguments)
    # Importing makes many objects and no garbage. At the usual threshold, looking takes 50 ms.
    gc.set_threshold(50_000)
    log_to_file()
    try:
        if words and words[0] in SUBCOMMANDS:
            return _RUNNERS[words[0]](SUBCOMMANDS[words[0]]().parse_args(words[1:]))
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
        from agentrepl.usage.completions import script

        print(script(shell), end="")
        return 0
    for name in ("output", "max_turns", "max_cost"):
        if getattr(options, name) is not None and not options.prints:
            parser.error(f"--{name.replace('_', '-')} needs -p")
    options.prompt = " ".join([*options.prompt, *words[end + 1 :]])

    with without_collecting():
        from agentrepl.launch.conversation import converse
        from agentrepl.launch.opened import Options

    return converse(Options(**vars(options)))


def _demo(options: argparse.Namespace) -> int:
    from agentrepl.launch.demo import demo

    return demo(options.layout)


def _list(options: argparse.Namespace) -> int:
    from agentrepl.launch.listing import delete_conversation, list_conversations

    if options.delete is not None:
        return delete_conversation(options.delete)
    return list_conversations(is_all=options.all)


def _view(options: argparse.Namespace) -> int:
    with without_collecting():
        from agentrepl.launch.view import view

    return view(options.log, follows=options.follow, layout=options.layout)


def _export(options: argparse.Namespace) -> int:
    from agentrepl.launch.export import export_log

    return export_log(options.log, options.format, options.out, masks=not options.no_mask)


def _trust(_: argparse.Namespace) -> int:
    from agentrepl.launch.trust import trust

    return trust()


def _policy(options: argparse.Namespace) -> int:
    from agentrepl.launch.policy_check import check

    return check(options.command, options.mode)


def _doctor(_: argparse.Namespace) -> int:
    from agentrepl.launch.doctor import doctor

    return doctor()


_RUNNERS: dict[str, Callable[[argparse.Namespace], int]] = {
    "demo": _demo,
    "doctor": _doctor,
    "export": _export,
    "list": _list,
    "policy": _policy,
    "trust": _trust,
    "view": _view,
}
