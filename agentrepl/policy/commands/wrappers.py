"""Programs that run another command, given as their arguments."""

import re
from collections.abc import Sequence

from attrs import evolve

from agentrepl.policy.commands.acts import Words
from agentrepl.policy.commands.nodes import Unproven
from agentrepl.policy.commands.options import UNKNOWN_ARGUMENT, Options, parse_options
from agentrepl.policy.commands.words import Word
from agentrepl.policy.trees import Tree
from agentrepl.records import frozen

# These change nothing about the command but how long it may take, or the like.
_CLEAR = {
    "env": "",
    "timeout": "-v -ks= --signal= --kill-after= --foreground --preserve-status",
    "nice": "-# -n=",
    "nohup": "",
    "time": "-p",
    "command": "",
    "builtin": "",
    "exec": "",
    "stdbuf": "-ioe=",
    "xargs": "-0rt -nLPI= --null --no-run-if-empty --max-args=",
}
SHELLS = frozenset({"bash", "sh", "zsh", "dash", "ksh", "fish"})
TAKE_CODE = SHELLS | {"eval", "source", "."}
INTERPRETER = re.compile(r"(python|pypy|ruby|perl|php|lua)[\d.]*|node(js)?|deno|bun|osascript")
# What these run is guessed at, for deny rules and for the risk.
RUNNERS = frozenset(
    {*_CLEAR, *SHELLS, "sudo", "doas", "su", "pkexec", "eval", "trap", "alias", "coproc", "watch"}
    | {"setsid", "ionice", "chrt", "taskset", "flock", "strace", "ltrace", "script", "unbuffer"}
    | {"caffeinate", "parallel", "busybox", "chroot", "nsenter", "unshare", "xvfb-run", "gtimeout"}
    | {"npx", "bunx", "uvx", "direnv", "dotenv", "hyperfine", "entr", "tmux", "screen", "xcrun"}
)
RUNNING_SUBCOMMANDS = frozenset({"run", "exec", "x", "dlx", "foreach"})


@frozen
class Wrapped:
    command: Words
    assignments: Words = ()


def unwrap(name: str, arguments: Sequence[Word], fed: tuple[Tree, ...]) -> Wrapped | None:
    """`fed` is where the names on its input come from, if that is known. Raises `Unproven`."""
    if name not in _CLEAR:
        return None
    options = parse_options(_CLEAR[name], arguments, stops=True)
    rest = options.operands
    if name == "timeout":
        if not (rest and rest[0].is_plain):
            raise Unproven(UNKNOWN_ARGUMENT)
        return Wrapped(tuple(rest[1:]))
    if name == "xargs":
        return Wrapped(_with_input(rest or [Word("echo")], options, fed))
    count = 0
    while name == "env" and rest[count:] and re.match(r"\w+=", rest[count].text):
        if not rest[count].is_single or rest[count].is_glob:
            raise Unproven(UNKNOWN_ARGUMENT)
        count += 1
    return Wrapped(tuple(rest[count:]), tuple(rest[:count]))


def shell_script(name: str, arguments: Sequence[Word]) -> str | None:
    """The script of `bash -c`, if it is known and bash's rules hold for it."""
    if name not in ("bash", "sh") or len(arguments) != 2:
        return None
    flags, script = arguments
    if not (flags.is_plain and script.is_plain and re.fullmatch("-[leux]*c[leux]*", flags.text)):
        return None
    # Where sh is not bash, it reads these as something else.
    differs = name == "sh" and re.search(r"&>|\$'|\[\[|\{.*[,.].*\}|\[\^|\btime\b", script.text)
    return None if differs or script.text.startswith(("-", "+")) else script.text


def _with_input(command: list[Word], options: Options, fed: tuple[Tree, ...]) -> Words:
    splits = not options.has("-0", "--null")
    trees = tuple(evolve(tree, follows_links=True, splits_names=splits) for tree in fed)
    names = Word("{}", is_known=False, is_single=False, found_in=trees)
    marks = options.values("-I")
    if not marks:
        return (*command, names)
    if len(marks) > 1 or not marks[0].is_plain or options.has("-n", "-L", "--max-args"):
        raise Unproven(UNKNOWN_ARGUMENT)
    mark = marks[0].text
    return tuple(
        names
        if word == Word(mark)
        else Word(word.text, is_known=False, is_single=False)
        if any(mark in text for text in (word.text, *word.matches))
        else word
        for word in command
    )
