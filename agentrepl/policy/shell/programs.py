"""Analyzes one simple command whose words are expanded, seeing through its wrappers."""

import os
import re
from collections.abc import Callable, Iterator, Sequence

from attrs import evolve

from agentrepl.core.decision import Risk
from agentrepl.core.frozen import frozen
from agentrepl.policy.shell.acts import (
    SHELLS,
    Act,
    ActKind,
    Word,
    Words,
    WorkingFolder,
    program_name,
)
from agentrepl.policy.shell.find import analyze_find
from agentrepl.policy.shell.git import AUTHORSHIP, git_harm, prove_git, split_git, with_repository
from agentrepl.policy.shell.listings import prove_listing
from agentrepl.policy.shell.options import UNKNOWN_ARGUMENT, ParsedOptions, parse_options
from agentrepl.policy.shell.readers import CHANGES_NOTHING, is_system_program, prove_reader
from agentrepl.policy.shell.syntax import MAX_WORDS, Unproven
from agentrepl.policy.shell.trees import Tree
from agentrepl.policy.shell.words import flatten_globs, is_inert, may_be_secret, resolve
from agentrepl.policy.shell.writers import describe_change, describe_creation, mentions

# These change nothing about the command but how long it may take, or the like.
_WRAPPERS = {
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
# What these run is guessed at, for deny rules and for the risk.
RUNNERS = frozenset(
    {*_WRAPPERS, *SHELLS, "sudo", "doas", "su", "pkexec", "eval", "trap", "alias", "coproc"}
    | {"setsid", "ionice", "chrt", "taskset", "flock", "strace", "ltrace", "script", "unbuffer"}
    | {"caffeinate", "parallel", "busybox", "chroot", "nsenter", "unshare", "xvfb-run", "gtimeout"}
    | {"npx", "bunx", "uvx", "direnv", "dotenv", "hyperfine", "entr", "tmux", "screen", "xcrun"}
    | {"watch"}
)
RUNNING_SUBCOMMANDS = frozenset({"run", "exec", "x", "dlx", "foreach"})

_RESERVED = re.compile(r"[{}!]|if|then|elif|else|fi|do|done|while|until|for|case|esac|function")
_COLUMN = "(pp?id|user|comm|cmd|command|args|etime|time|stat|rss|vsz|[%p]cpu|[%p]mem)=?"
_PLAIN_PS = re.compile(
    rf"( auxw*| auxf| -[Aaefuxw]+| -p \d+| -[Aaex]*o {_COLUMN}(,{_COLUMN})*| --sort=-?{_COLUMN})*"
)
_PORTS = re.compile(r"( -[nPt]+| -[nPt]*i( ?(tcp|TCP)?(:\d+)?)| -sTCP:LISTEN)+")
_MAX_GUESSED_WORDS = 12
SHOWS_ENVIRONMENT = Act(
    ActKind.REVEALS, "shows the environment, which may hold secrets", Risk.MEDIUM
)


@frozen
class Invocation:
    """Holds a simple command's expanded words, with where and how it runs."""

    words: Words
    place: WorkingFolder
    settings: Words = ()  # NAME=value, for what could change how it behaves
    fed: tuple[Tree, ...] = ()  # its input is names from these
    is_guess: bool = False


# Judges the script of `bash -c`, in a place and with settings.
RunScript = Callable[[str, WorkingFolder, Words], list[Act]]


@frozen
class WrappedCommand:
    command: Words
    assignments: Words = ()


def analyze_program(call: Invocation, run_script: RunScript) -> list[Act]:
    """List the acts of one command. The first is its own, or that of what it wraps."""
    first, arguments = call.words[0], call.words[1:]
    name = program_name(first)
    if not first.is_plain or _RESERVED.fullmatch(first.text):
        act = Act(ActKind.OPAQUE, "runs a program that is known only when it runs", Risk.HIGH)
        return [_with_spellings(act, call), *(() if call.is_guess else _guesses(call, run_script))]
    doubt = ""
    if is_system_program(first.text, call.place):
        try:
            if acts := _known_program_acts(name, call, run_script):
                return acts
        except Unproven as error:
            doubt = str(error)
    if name == "git":
        return _git(call, run_script, is_real=False)
    act = describe_change(name, flatten_globs(arguments), call.place, doubt)
    if doubt and not all(word.is_known for word in arguments):
        act = evolve(act, reads_unknown=True)
    if name == "eval":
        act = Act(ActKind.OPAQUE, "runs text as a command", Risk.HIGH)
    has_verb = any(word.text in RUNNING_SUBCOMMANDS for word in arguments[:2])
    runs_more = name in RUNNERS or (has_verb and not call.is_guess)
    return [_with_spellings(act, call), *(_guesses(call, run_script) if runs_more else ())]


def guess_acts(text: str, place: WorkingFolder, run_script: RunScript) -> Iterator[Act]:
    """Yield the acts of the commands that seem to be in text that could not be parsed."""
    bare = re.sub(r"""\\\n|\$?['"]|[\\\0\ud800-\udfff]""", "", text)
    for piece in dict.fromkeys(re.split(r"[;&|\n()`]", bare)):
        parts = list(map(os.path.expanduser, re.sub("[<>]", " ", piece).split()[:MAX_WORDS]))
        while parts and (_RESERVED.fullmatch(parts[0]) or re.match(r"\w+=", parts[0])):
            del parts[0]
        if words := tuple(Word(part, is_known="$" not in part) for part in parts):
            for act in analyze_program(Invocation(words, place, is_guess=True), run_script):
                yield evolve(act, is_guess=True, subject=piece.strip())


def names_printed(call: Invocation) -> tuple[Tree, ...]:
    """Return where the names come from, if a command prints names of files and nothing else."""
    texts = " ".join(word.text if word.is_plain else "\n" for word in call.words)
    if call.words[0] == Word("find"):
        return analyze_find(flatten_globs(call.words[1:]), call.place).prints
    if re.fullmatch(r"git ls-files( -z)?( \w[\w/*.]*| \*[\w.]*)*", texts):
        names = [word.text for word in call.words[2:] if word.text != "-z"]
        starts = ["."] if "*" in texts or not names else names
        roots = [resolve(name, call.place.folder) for name in starts if ".." not in texts]
        return tuple(Tree(root, obeys_ignores=True, is_listed=True) for root in roots if root)
    is_filter = re.fullmatch(r"(head|tail)( -\d+| -n \d+)?|sort|grep( -[viEF]+)* [^\s-]\S*", texts)
    return call.fed if is_filter and texts.count(" ") == len(call.words) - 1 else ()


def unwrap(name: str, arguments: Sequence[Word], fed: tuple[Tree, ...]) -> WrappedCommand | None:
    """Return the command that a wrapper such as `env` runs, if it is one. Raises `Unproven`.

    `fed` is where the names on its input come from, if that is known.
    """
    if name not in _WRAPPERS:
        return None
    options = parse_options(_WRAPPERS[name], arguments, stops=True)
    rest = options.operands
    if name == "timeout":
        if not (rest and rest[0].is_plain):
            raise Unproven(UNKNOWN_ARGUMENT)
        return WrappedCommand(tuple(rest[1:]))
    if name == "xargs":
        return WrappedCommand(_with_input(rest or [Word("echo")], options, fed))
    count = 0
    while name == "env" and rest[count:] and re.match(r"\w+=", rest[count].text):
        if not rest[count].is_single or rest[count].is_glob:
            raise Unproven(UNKNOWN_ARGUMENT)
        count += 1
    return WrappedCommand(tuple(rest[count:]), tuple(rest[:count]))


def _shell_script(name: str, arguments: Sequence[Word]) -> str | None:
    """Return the script of `bash -c`, if it is known and bash's rules hold for it."""
    if name not in ("bash", "sh") or len(arguments) != 2:
        return None
    flags, script = arguments
    if not (flags.is_plain and script.is_plain and re.fullmatch("-[leux]*c[leux]*", flags.text)):
        return None
    # Where sh is not bash, it reads these as something else.
    differs = name == "sh" and re.search(r"&>|\$'|\[\[|\{.*[,.].*\}|\[\^|\btime\b", script.text)
    return None if differs or script.text.startswith(("-", "+")) else script.text


def _with_input(command: list[Word], options: ParsedOptions, fed: tuple[Tree, ...]) -> Words:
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


def _guesses(call: Invocation, run_script: RunScript) -> Iterator[Act]:
    """Guess what a command runs. Any argument may start another command, or be a script."""
    for at, word in enumerate(call.words[1:_MAX_GUESSED_WORDS], 1):
        if re.search(r"[\s;&|]", word.text):
            if program_name(call.words[0]) in (*SHELLS, "eval") and word.is_known:
                acts = run_script(word.text, call.place, ())
                yield from (evolve(act, is_guess=True) for act in acts)
            yield from guess_acts(word.text, call.place, run_script)
        elif word.is_plain and not word.text.startswith("-") and program_name(word) not in RUNNERS:
            inner = evolve(call, words=call.words[at:], is_guess=True)
            yield from (evolve(act, is_guess=True) for act in analyze_program(inner, run_script))


def _known_program_acts(name: str, call: Invocation, run_script: RunScript) -> list[Act]:
    """Return the acts of a program that is known well, or none for any other. Raises `Unproven`."""
    arguments = call.words[1:]
    texts = [word.text if word.is_plain else "$" for word in arguments]
    spaced = "".join(f" {text}" for text in texts)
    if name == "command" and texts[:1] in (["-v"], ["-V"]):
        return [_with_spellings(CHANGES_NOTHING, call)]
    if name == "printenv":
        is_public = texts and all(t.isidentifier() and not may_be_secret(t) for t in texts)
        return [_with_spellings(CHANGES_NOTHING if is_public else SHOWS_ENVIRONMENT, call)]
    if name == "ps":  # its `e` and `-E` add each process's environment
        return [
            _with_spellings(
                CHANGES_NOTHING if _PLAIN_PS.fullmatch(spaced) else SHOWS_ENVIRONMENT, call
            )
        ]
    if name == "lsof" and _PORTS.fullmatch(spaced):
        return [_with_spellings(CHANGES_NOTHING, call)]
    if wrapped := unwrap(name, arguments, call.fed):
        if not wrapped.command:
            return [_with_spellings(SHOWS_ENVIRONMENT, call)] if name == "env" else []
        settings = (*call.settings, *(w for w in wrapped.assignments if not is_inert(w)))
        inner = evolve(call, words=wrapped.command, settings=settings, fed=())
        if not call.is_guess and re.match(r"\w+(\+?=|\[)", wrapped.command[0].text):
            raise Unproven("has an assignment after a wrapper")
        own, *others = analyze_program(inner, run_script)
        forms = (*own.forms, (*call.settings, *call.words))
        if name in ("env", "exec") or (name == "xargs" and texts and texts[0].startswith("-")):
            own = _as_deep(own)
        return [evolve(own, forms=forms, spellings=(*own.spellings, call.words)), *others]
    if (script := _shell_script(name, arguments)) is not None:
        own = _with_spellings(Act(ActKind.PROVEN, "runs the commands below"), call)
        return [own, *map(_as_deep, run_script(script, call.place, call.settings))]
    if name == "find":
        search = analyze_find(flatten_globs(arguments), call.place)
        acts = [_with_spellings(search.act, call)]
        for words, place in (command for command in search.commands if command[0]):
            subject = " ".join(word.text for word in words)
            inner_acts = analyze_program(evolve(call, words=words, place=place, fed=()), run_script)
            acts += [evolve(_as_deep(act), subject=act.subject or subject) for act in inner_acts]
        return acts
    if name == "git" and texts != ["--version"]:
        return _git(call, run_script, is_real=True)
    words = tuple(flatten_globs(arguments))
    program = call.words[0].text
    act = prove_reader(name, words, call.place) or prove_listing(program, words, call.place)
    if act is None and not call.settings:
        act = describe_creation(name, words, call.place)
    return [_with_spellings(act, call)] if act else []


def _git(call: Invocation, run_script: RunScript, *, is_real: bool) -> list[Act]:
    rest, place, is_plain = split_git(call.words[1:], call.place)
    act, doubt = None, "may change the repository"
    if not is_plain:
        doubt = "has an option that can make git run other programs"
    elif is_real:
        try:
            act = prove_git(flatten_globs(rest), place)
        except Unproven as error:
            doubt = str(error)
    if act is None:
        act = git_harm(rest, place) or Act(ActKind.RUNS, doubt, Risk.MEDIUM)
        act = evolve(act, mentions=mentions(flatten_globs(rest[1:]), place))
    if is_plain and is_real and all(AUTHORSHIP.match(word.text) for word in call.settings):
        act = with_repository(act, flatten_globs(rest), place)
    short = (call.words[0], *rest)
    act = _with_spellings(act, evolve(call, place=place))
    forms = ((*call.settings, *short), *act.forms) if is_plain else act.forms
    deep_forms = len(forms) - len(act.forms)
    acts = [evolve(act, forms=forms, deep_forms=deep_forms, spellings=(short, call.words))]
    if rest and rest[0].text in ("submodule", "bisect", "rebase") and not call.is_guess:
        acts += _guesses(evolve(call, words=tuple(rest)), run_script)
    if any(word.text.startswith("alias.") for word in call.words):
        acts.append(Act(ActKind.OPAQUE, "defines an alias, which can run anything", Risk.HIGH))
    return acts


def _as_deep(act: Act) -> Act:
    return evolve(act, deep_forms=len(act.forms))


def _with_spellings(act: Act, call: Invocation) -> Act:
    """Add the spellings that rules match, and allow for the command's variables and folder."""
    if call.settings and act.kind in (ActKind.PROVEN, ActKind.REVEALS):
        name = call.settings[0].text.partition("=")[0]
        note = f"sets {name}, which can change what runs"
        act = evolve(act, kind=ActKind.RUNS, note=note, risk=Risk.MEDIUM)
    if act.kind is ActKind.RUNS:  # a program is taken to look at the folder that it runs in
        if folder := resolve(".", call.place.folder):
            act = evolve(act, lists=(*act.lists, folder))
        else:
            act = evolve(act, kind=ActKind.OPAQUE, note="runs in a folder that is not known")
    whole = (*call.settings, *call.words)
    return evolve(act, forms=(whole,), spellings=tuple(dict.fromkeys((call.words, whole))))
