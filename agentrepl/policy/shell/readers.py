"""Proves from its arguments that a command only reads, and finds what it reads."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from attrs import evolve

from agentrepl.policy.shell.acts import Act, ActKind, Word, WorkingFolder
from agentrepl.policy.shell.options import (
    INERT,
    READERS,
    UNKNOWN_ARGUMENT,
    VERSIONS,
    ParsedOptions,
    parse_options,
)
from agentrepl.policy.shell.syntax import Unproven
from agentrepl.policy.shell.trees import Tree
from agentrepl.policy.shell.words import resolve

_BRACKETS = r"\[\^?+\]?+(?:\[:\w+:\]|(?!\[[:.=])[^\]\n])*+\]"
_AWK_POWERS = re.compile(r"system|getline|ENVIRON|ARG[VC]|SYMTAB|extension|@|\\\r?\n")
_JQ_POWERS = re.compile(r"(?<![.\w])(env|ENV|import|include|modulemeta)\b|\.\.env")

READS_ONLY = Act(ActKind.PROVEN, "reads only")
CHANGES_NOTHING = Act(ActKind.PROVEN, "changes nothing")
_SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin")
_NOT_FILES = ("-", "/dev/stdin", "/dev/null")
_JQ_VALUES = ("--arg", "--argjson")
_HERE = Word(".")
# The plain text that starts a pattern, less a last letter that what follows could make optional.
_START = re.compile(
    r"""(?:\^|\\b|\\s[*+])*+([\w <>=:/'",@#-]+)(?=[\w <>=:/'",@#.$\[-]|\\[(.bsw]|\Z)""", re.ASCII
)


def is_system_program(program: str, place: WorkingFolder) -> bool:
    """Tell whether a name means the system's program, and not one that the workspace supplies."""
    if program != program.lower():
        return False
    if "/" in program:
        return os.path.dirname(program) in _SYSTEM_FOLDERS
    inside = tuple(f"{each}/" for each in place.workspace.folders)
    return not any(
        os.path.lexists(os.path.join(place.folder or place.root, folder, program))
        for folder in os.get_exec_path()
        if not folder.startswith("/") or f"{folder}/".startswith(inside)
    )


def prove_reader(name: str, arguments: Sequence[Word], place: WorkingFolder) -> Act | None:
    """Prove that a program only reads. Return None if it is not in the table. Raises `Unproven`."""
    texts = [word.text for word in arguments]
    if name in INERT or (name in VERSIONS and _asks_version(name, texts)):
        return CHANGES_NOTHING
    if name in ("test", "[", "[["):
        return _test(arguments, place)
    if name == "printf":
        return _printf(arguments)
    if name not in READERS:
        return None
    reader = READERS[name]
    options = parse_options(reader.options, _without_jq_values(name, arguments))
    operands = options.operands
    if reader.most is not None and not _are_at_most(reader.most, arguments, operands):
        raise Unproven("has an operand that it would write or set")
    if name == "date" and _may_set_clock(options):
        raise Unproven("may set the clock")
    if reader.operands == "text":
        return CHANGES_NOTHING
    if name not in ("grep", "egrep", "fgrep", "rg"):
        options.files += options.late
    if reader.operands == "lists":
        operands = operands or ([_HERE] if name in ("ls", "tree", "du") else [])
        # The first operand of fd is a pattern.
        return read_act(options.files, place, lists=[*operands, *[_HERE] * (name == "fd")])
    if special := _SPECIAL.get(name):
        return special(options, place)
    return read_act([*operands, *options.files], place)


def read_act(files: Sequence[Word], place: WorkingFolder, *, lists: Sequence[Word] = ()) -> Act:
    """Return the act that reads `files`, and learns of `lists` without their content."""
    trees = [tree for word in files for tree in word.found_in]
    trees += [evolve(tree, shows_content=False) for word in lists for tree in word.found_in]
    return evolve(
        READS_ONLY,
        reads=resolve_files(files, place),
        lists=resolve_files(lists, place),
        trees=tuple(trees),
    )


def resolve_files(words: Sequence[Word], place: WorkingFolder) -> tuple[Path, ...]:
    """Resolve the words that name files. Raises `Unproven` for one that is not known."""
    found = []
    for word in words:
        if word.found_in or (word.is_known and word.text in _NOT_FILES):
            continue
        if not word.is_known or (path := resolve(word.text, place.folder)) is None:
            raise Unproven("reads a file that is known only when it runs")
        found.append(path)
    return tuple(found)


def as_search(act: Act, shape: Tree) -> Act:
    """Return the act, going through each folder that it reads as `shape` says."""
    trees = [evolve(shape, root=path) for path in act.reads if os.path.isdir(path)]
    # What `find` hands over may be a folder, whatever its name.
    trees += [evolve(tree, only=(), is_listed=False, needles=shape.needles) for tree in act.trees]
    return evolve(act, trees=tuple(trees))


def required_words(options: ParsedOptions, patterns: Sequence[Word]) -> tuple[str, ...]:
    """Return words of which a matching line must hold one, or none where that cannot be said."""
    if options.has("-v", "--invert-match", "-f", "--file"):
        return ()
    if not all(word.is_plain and not re.search(r"\([?*]", word.text) for word in patterns):
        return ()
    # Every alternative starts at one of these cuts. A cut too many only adds a word.
    starts = [_START.match(part) for word in patterns for part in re.split(r"\\?\||\n", word.text)]
    return tuple(start[1] for start in starts if start) if all(starts) else ()


def take_program(options: ParsedOptions, *names: str) -> list[Word]:
    """Take the patterns or scripts: the values of these options, or else the first operand."""
    if options.has(*names):
        return options.values(*names)
    if options.operands and (options.operands[0].is_match or options.operands[0].found_in):
        raise Unproven(UNKNOWN_ARGUMENT)
    taken, options.operands = options.operands[:1], options.operands[1:]
    if not all(word.is_single for word in taken):
        raise Unproven(UNKNOWN_ARGUMENT)
    return taken


@cache
def _sed() -> re.Pattern[str]:
    def regex(end: str) -> str:
        return rf"(?:\\.|{_BRACKETS}|[^\\\[{end}\n])*+{end}"

    def text(end: str) -> str:
        return rf"(?:\\.|[^\\{end}\n])*+{end}"

    address = rf"(?:\d+(?:~\d+)?|\$|\+\d+|/{regex('/')}I?)"
    swaps = "|".join(
        rf"s{end}{regex(end)}{text(end)}[gpiIM\d]*" for end in map(re.escape, "/|#@,:!%")
    )
    action = rf"(?:{swaps}|y/{text('/')}{text('/')}|[pdnNgGhHxlDPz=]|[qQ]\d*)[ \t]*(?=[;}}\n]|\Z)"
    selector = rf"(?:{address}(?: *, *{address})?)? *!? *"
    return re.compile(rf"(?:[\s;}}]|{selector}(?:\{{|{action}))*+")


def _check_sed(script: str) -> None:
    if not _sed().fullmatch(script):
        raise Unproven("has a script that may write files or run commands")


def _check_awk(script: str) -> None:
    # A quote in a pattern or a comment starts no string, so beside those none is taken out.
    bare = re.sub(r'"(?:\\.|[^"\\\n])*"', '""', script)
    code = script if re.search("[/#]", bare) else bare
    # Only `print` and `printf` can redirect, so a `>` or `|` before the first is something else.
    printing = code.partition("print")[2].replace("||", "")
    if _AWK_POWERS.search(script) or re.search(r">(?!=)|\|", printing):
        raise Unproven("has a script that may write files or run commands")


def _check_jq(script: str) -> None:
    if _JQ_POWERS.search(script):
        raise Unproven("has a filter that may read the environment or other files")


def _asks_version(name: str, texts: list[str]) -> bool:
    short = {"node": "-v", "npm": "-v", "python": "-V", "python3": "-V", "java": "-version"}
    return texts in (["--version"], [short.get(name)])


def _may_set_clock(options: ParsedOptions) -> bool:
    # On BSD, `-d` with a number sets the kernel's value for daylight saving time.
    days = options.values("-d") if sys.platform != "linux" else ()
    return not (
        all(word.is_plain and word.text.startswith("+") for word in options.operands)
        and all(word.is_plain and re.search("[a-zA-Z]", word.text) for word in days)
    )


def _are_at_most(most: int, arguments: Sequence[Word], operands: Sequence[Word]) -> bool:
    # On macOS an option after an operand is an operand.
    is_last = not operands or operands[-1] is arguments[-1]
    return len(operands) <= most and is_last and all(word.is_single for word in operands)


def _without_jq_values(name: str, arguments: Sequence[Word]) -> list[Word]:
    rest = list(arguments)
    while name == "jq" and (at := [i for i, w in enumerate(rest) if w.text in _JQ_VALUES]):
        if not all(word.is_single and not word.is_match for word in rest[at[0] : at[0] + 3]):
            raise Unproven(UNKNOWN_ARGUMENT)
        del rest[at[0] : at[0] + 3]
    return rest


def _printf(arguments: Sequence[Word]) -> Act:
    # Both -v and %n assign to a variable.
    form = next((word for word in arguments[:2] if word != Word("--")), Word(""))
    is_unclear = not form.is_plain or form.text.startswith("-v")
    if is_unclear or re.search(r"%[^a-zA-Z%]*[hjlLtz]*n", form.text):
        raise Unproven("may set a variable")
    return CHANGES_NOTHING


def _test(arguments: Sequence[Word], place: WorkingFolder) -> Act:
    """Prove that a `test` only looks at files.

    `-v 'a[$(…)]'` runs a command, so nothing that could be `-v` may precede such a word.
    """
    files = []
    for word, following in zip(arguments, [*arguments[1:], Word("")], strict=False):
        could_run = not following.is_known or "[" in following.text
        if not word.is_single or word.text in ("-v", "-R") or (not word.is_known and could_run):
            raise Unproven(UNKNOWN_ARGUMENT)
        if re.fullmatch("-[b-hkprsuwxGLNOS]", word.text) and following.is_known:
            files.append(following)
    return read_act((), place, lists=files)


def _grep(options: ParsedOptions, place: WorkingFolder) -> Act:
    patterns = take_program(options, "-e", "--regexp", "-f", "--file")
    is_recursive = options.has("-r", "-R", "--recursive")
    files = options.operands or ([_HERE] if is_recursive else [])
    act, wanted = read_act([*files, *options.files], place), required_words(options, patterns)
    if not is_recursive:
        return evolve(act, trees=tuple(evolve(tree, needles=wanted) for tree in act.trees))
    # With both, the order of --include and --exclude decides, so neither is counted on.
    only, left_out = _texts(options.values("--include")), _texts(options.values("--exclude"))
    shape = Tree(
        Path(),
        follows_links=options.has("-R"),
        only=() if left_out else only,
        left_out=() if only else left_out,
        pruned=_texts(options.values("--exclude-dir")),
        needles=wanted,
    )
    return as_search(act, shape)


def _rg(options: ParsedOptions, place: WorkingFolder) -> Act:
    if options.has("--files", "--type-list"):
        if options.has("-L", "--follow"):
            raise Unproven("follows links")
        return read_act(options.files, place, lists=options.operands or [_HERE])
    patterns = take_program(options, "-e", "--regexp", "-f")
    globs = options.values("-g", "--glob", "--iglob")
    wanted = [word for word in globs if not (word.is_known and word.text.startswith("!"))]
    sees_all = bool(wanted) or options.has("-u", "--no-ignore")
    shape = Tree(
        Path(),
        sees_hidden=sees_all or options.has("-.", "--hidden", "-t", "--type"),
        obeys_ignores=not sees_all,
        follows_links=options.has("-L", "--follow"),
        only=() if options.has("--iglob") else _texts(wanted),
        needles=required_words(options, patterns),
    )
    return as_search(read_act([*(options.operands or [_HERE]), *options.files], place), shape)


def _texts(globs: Sequence[Word]) -> tuple[str, ...]:
    """Return the globs' texts, or none unless `fnmatch` reads every one the same way."""
    is_plain = all(w.is_known and re.fullmatch(r"[\w.*?-]+", w.text) for w in globs)
    return tuple(word.text for word in globs) if is_plain else ()


def _diff(options: ParsedOptions, place: WorkingFolder) -> Act:
    return as_search(read_act(options.operands, place), Tree(Path(), follows_links=True))


def _scripted(
    check: Callable[[str], None], *names: str
) -> Callable[[ParsedOptions, WorkingFolder], Act]:
    def prove(options: ParsedOptions, place: WorkingFolder) -> Act:
        for script in take_program(options, *names):
            if not script.is_known:
                raise Unproven(UNKNOWN_ARGUMENT)
            check(script.text)
        return read_act([*options.operands, *options.files], place)

    return prove


_SPECIAL: dict[str, Callable[[ParsedOptions, WorkingFolder], Act]] = {
    **dict.fromkeys(("grep", "egrep", "fgrep"), _grep),
    **dict.fromkeys(("awk", "gawk", "mawk"), _scripted(_check_awk)),
    "rg": _rg,
    "diff": _diff,
    "sed": _scripted(_check_sed, "-e", "--expression"),
    "jq": _scripted(_check_jq),
}
