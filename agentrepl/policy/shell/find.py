"""Analyzes `find`, whose arguments are a language of their own."""

import re
from collections.abc import Sequence

from attrs import evolve

from agentrepl.core.decision import Risk
from agentrepl.core.frozen import frozen
from agentrepl.policy.shell.acts import Act, ActKind, Word, Words, WorkingFolder
from agentrepl.policy.shell.options import UNKNOWN_ARGUMENT
from agentrepl.policy.shell.readers import READS_ONLY
from agentrepl.policy.shell.trees import Tree
from agentrepl.policy.shell.words import resolve
from agentrepl.policy.shell.writers import is_beyond

_SWITCH = re.compile(
    r"[()!]|-(a|o|and|or|not|print0?|ls|prune|quit|empty|depth|xdev|true|false|readable|writable"
    r"|executable)"
)
_VALUED = re.compile(
    r"-(i?name|i?path|i?regex|i?wholename|regextype|type|m(ax|in)depth|size|[acm](time|min)|perm"
    r"|user|group|links|newer(mt)?|printf)"
)
_RUNNERS = ("-exec", "-execdir", "-ok", "-okdir")


@frozen
class FindCommand:
    act: Act
    commands: tuple[tuple[Words, WorkingFolder], ...]  # that it runs
    prints: tuple[Tree, ...]  # where its output is nothing but names from these


def analyze_find(arguments: Sequence[Word], place: WorkingFolder) -> FindCommand:
    """Work out what a `find` does itself, which commands it runs, and which names it prints."""
    count = next((i for i, w in enumerate(arguments) if re.match(r"[-(!]", w.text)), len(arguments))
    roots = [resolve(word.text, place.folder) for word in arguments[:count] or [Word(".")]]
    known = tuple(root for root in roots if root)
    is_plain = len(known) == len(roots) and all(word.is_known for word in arguments[:count])
    doubt = "" if is_plain else "starts from a folder that is known only when it runs"
    tests: list[tuple[str, Word]] = []
    runs: list[tuple[str, list[Word]]] = []
    rest = iter(arguments[count:])
    for word in rest:
        value = Word("")
        if word.text in _RUNNERS:
            command: list[Word] = []
            while (part := next(rest, None)) and not _ends(part, command):
                command.append(part)
            runs.append((word.text, command))
            if not all(part.is_known for part in command):  # it could be the `;`
                doubt = UNKNOWN_ARGUMENT
        elif _VALUED.fullmatch(word.text):
            value = next(rest, value)
        elif not _SWITCH.fullmatch(word.text):
            doubt = f"has {word.text}, which may do more than read"
        if not (word.is_known and value.is_single) or value.is_match:
            doubt = UNKNOWN_ARGUMENT
        tests.append((word.text, value))
    names = {name for name, _ in tests}
    trees = () if doubt else tuple(_tree(Tree(root, is_listed=True), tests) for root in known)
    act = Act(ActKind.RUNS, doubt, Risk.MEDIUM) if doubt else READS_ONLY
    if "-delete" in names or any(command[:1] == [Word("rm")] for _, command in runs):
        is_filtered = any(_VALUED.fullmatch(n) and not re.search("depth|type", n) for n in names)
        is_wide = any(is_beyond(r, place) and not (is_filtered and r == place.root) for r in known)
        if is_wide or "-delete" in names:
            act = Act(
                ActKind.RUNS, "deletes what it finds", Risk.CRITICAL if is_wide else Risk.HIGH
            )
    commands = tuple(
        (_filled(command, trees), place if name == "-exec" else evolve(place, folder=None))
        for name, command in runs
    )
    is_bare = not (runs or names & {"-printf", "-ls"})
    is_bare &= all(re.fullmatch(r"[\w./@+-]+", word.text) for word in arguments[:count])
    return FindCommand(evolve(act, lists=known), commands, trees if is_bare else ())


def _ends(word: Word, command: list[Word]) -> bool:
    return word.text == ";" or (word.text == "+" and command[-1:] == [Word("{}")])


def _tree(tree: Tree, tests: list[tuple[str, Word]]) -> Tree:
    """Narrow a tree by a `-name`, where nothing could negate or get ahead of that test."""
    names = [name for name, _ in tests]
    if {"!", "-not", "-o", "-or"}.intersection(names):
        return tree
    for name, value in tests:
        if name in (*_RUNNERS, "-print", "-print0"):
            break
        if name == "-name" and value.is_known and re.fullmatch(r"[\w.*?-]+", value.text):
            return evolve(tree, only=(value.text,))
    return tree


def _filled(command: list[Word], trees: tuple[Tree, ...]) -> Words:
    followed = tuple(evolve(tree, follows_links=True) for tree in trees)
    return tuple(
        Word(word.text, False, False, found_in=followed if word.text == "{}" else ())
        if "{}" in word.text
        else word
        for word in command
    )
