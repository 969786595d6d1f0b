"""Work the installed command in a pseudo-terminal, against mocks of three APIs that misbehave.

They ask for real reads, searches, edits, commands, jobs in terminals, MCP tools and subagents, with
429s, 529s, cut, garbled and stalled streams and malformed calls among them. Meanwhile come random
keys, clicks, pastes, resizes, commands, previews, tabs and interrupts. Every so often the command
is killed or told to quit, and resumed with -c in another mode or layout, --plain included, and over
another API or with another agent, which speaks ACP and sometimes dies.

It fails, with exit code 1, at the first of these:

  traceback          anything in errors.log, a crash on the terminal, an unexpected exit code, or a
                     terminal that was not restored
  refused history    a request that breaks one of the API's rules
  lost event         a prompt, call or result that reaches the mock before it is in the log; a
                     request whose calls are not the log's, in order, less those summarised; a
                     whole response that is asked for again and is not in the log; a file that was
                     written by a call that is not in the log; a turn that ends, on resuming too,
                     with a call that has no result; a line that is changed, damaged or out of
                     order. A kill may cost the response that was arriving, and no more
  orphan process     one that outlives the command, however that ended, or its own timeout
  leaked descriptor  between turns, more pipes, sockets or files than the log, the connections and
                     the commands that still run account for; or one that the collector closed
  stuck              90 seconds without a finished call

It all happens in a scratch home and project. Random keys have no ! and no /, . or ~ for a path.
The PATH has no editor or clipboard program, its bash runs only the soak's own commands, and a hook
in the interpreter refuses to write outside the scratch folder. It needs Linux, for /proc.

The seed fixes every choice, but not the timing, so a failure may take a few runs to come again.
The scratch folder is then kept, with the logs, the keys and the last screen.
"""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from scripts.soaking import processes, servers
from scripts.soaking.ledger import Ledger
from scripts.soaking.model import Model
from scripts.soaking.scratch import Scratch
from scripts.soaking.visits import Failure, Stage, Visit, plans

_SUMMARY = {  # the tally's names, and what the summary calls those that it names otherwise
    "calls": "succeeded, failed, blocked, cancelled, interrupted",
    "work": "requests, conversation_started below=subagents, compacted=compactions, "
    "files_restored=undos and redos",
    "with": "messages=Messages requests, responses=Responses, chat=Chat Completions, "
    "call by the agent=calls by the other agent, call of MCP=of MCP, "
    "call into a terminal=into terminals",
    "mock": "429=429s, 529=529s, cut stream=cut, garbled stream=garbled, stalled stream=stalled, "
    "malformed call=malformed calls",
    "user": "prompt=prompts, key=keys, resize=resizes, turn interrupted=interrupts, "
    "preview=previews, look at tabs=steps with several tabs, plain prompt=prompts in --plain",
    "ends": "SIGKILL, kill with a command=of them with a command running, SIGTERM, SIGHUP, Ctrl-C, "
    "random keys=by random keys, rest=counts of descriptors",
}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/soak", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    fresh = int.from_bytes(os.urandom(3))
    parser.add_argument("--seed", type=int, default=fresh, help="by default a new one")
    parser.add_argument("--calls", type=int, default=5000, help="how many to finish (5000)")
    parser.add_argument("--minutes", type=float, default=45, help="fail after this long (45)")
    options = parser.parse_args()
    if options.calls < 1:
        parser.error("--calls must be 1 or more")
    if sys.platform != "linux":
        parser.error("it needs Linux, to see processes and their descriptors")
    return options


def _soak(stage: Stage, seed: int, calls: int) -> str:
    """Returns what went wrong, if anything did."""
    for plan in plans(seed, calls):
        if stage.ledger.calls >= calls and plan.number > 2:
            break
        try:
            Visit(stage, plan).run(calls)
        except Failure as failure:
            how = f"{plan.layout}, {plan.answerer}, {plan.mode}"
            return f"FAILED in start {plan.number} ({how}): {failure}"
    return ""


def _summary(tally: Counter[str]) -> str:
    def figure(entry: str) -> str:
        name, _, label = entry.partition("=")
        return f"{tally[name]:,} {label or name}"

    rows = {name: map(figure, entries.split(", ")) for name, entries in _SUMMARY.items()}
    return "\n".join(f"  {name:6}{', '.join(figures)}" for name, figures in rows.items())


def main() -> int:
    options, began, tally = _options(), time.monotonic(), Counter[str]()
    # A run in the background starts with some of these ignored, and so would the command.
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    processes.adopt_orphans()
    scratch = Scratch(Path(tempfile.mkdtemp(prefix="soak-")).resolve())
    print(f"Seed {options.seed}, {options.calls:,} calls, in {scratch.root}", flush=True)
    ledger = Ledger(scratch.conversations, tally)
    model = Model(ledger, tally)
    with (
        closing(ledger),
        servers.serving(model.answer) as mocks,
        (scratch.root / "keys.log").open("w", buffering=1) as journal,
    ):
        scratch.configure(servers.settings(mocks))
        stage = Stage(scratch, mocks, model, ledger, tally, journal, began + options.minutes * 60)
        try:
            failure = _soak(stage, options.seed, options.calls)
        except KeyboardInterrupt:
            failure = "Stopped before the end."
    print(f"{ledger.calls:,} calls in {time.monotonic() - began:.0f} s\n{_summary(tally)}")
    if failure:
        print(f"{failure}\nkeys.log, screen.txt and the conversations are in {scratch.root}")
        print(f"To run it again: scripts/soak --seed {options.seed} --calls {options.calls}")
        return 1
    print("No traceback, refused history, lost event, orphan process or leaked descriptor.")
    shutil.rmtree(scratch.root)
    return 0


if __name__ == "__main__":
    sys.exit(main())
