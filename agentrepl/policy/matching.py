"""Tells whether a rule matches a command, a path or a host.

A rule that allows matches just what it says. One that asks or denies is `strict`: it also matches
other spellings of the same thing.
"""

import os
import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from urllib.parse import urlsplit

from attrs import evolve

from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import folded
from agentrepl.core.rules import Rule
from agentrepl.policy.paths import comparable
from agentrepl.policy.shell.acts import Act, ActKind, Word, Words, program_name

_SYNONYMS = {"--force": "-f", "--recursive": "-r", "-R": "-r"}
_OPERATOR = re.compile(r"[;&|<>]+|[()`]")
_RUNNERS = ("watch", "setsid", "ionice", "flock")
_FIND_ACTION = re.compile(r"-(exec|ok)(dir)?|-(delete|rm|fls|fprint[0f]?|files0-from)")


def allows_act(rule: Rule, act: Act) -> bool:
    """Tell whether an allow rule's pattern matches one part of a command."""
    if act.kind is ActKind.OPAQUE:
        return False
    forms = act.forms[act.deep_forms :] if rule.is_shallow else act.forms
    return any(_allows_words(rule, words) for words in forms) and not (
        rule.spares_runners and any(map(_needs_exact_rule, act.spellings))
    )


def _allows_words(rule: Rule, words: Words) -> bool:
    """Tell whether an allow rule matches a command word for word."""
    if rule.is_textual:
        return _allows_text(rule.pattern or "", words)
    if len(words) < len(rule.words) or (len(words) > len(rule.words) and not rule.is_open):
        return False
    return all(
        word.is_known and (word.text, word.is_glob) == (wanted.text, wanted.is_glob)
        for wanted, word in zip(rule.words, words, strict=False)
    )


def _needs_exact_rule(words: Words) -> bool:
    """Tell whether Claude Code lets no rule with a * allow a command, as it may do anything."""
    name = program_name(words[0]) if words else ""
    texts = (text for word in words for text in (word.text, *word.matches))
    may_act = any(map(_FIND_ACTION.fullmatch, texts)) or not all(word.is_known for word in words)
    return name in _RUNNERS or (name == "find" and may_act)


def _allows_text(pattern: str, words: Words) -> bool:
    """Match a command's words as text. Only a final * may stand for words that are not known."""
    known = list(takewhile(lambda word: word.is_known, words))
    if len(known) < len(words) and not pattern.endswith("*"):
        return False
    # A word with a blank in it is quoted, so that it never passes for two.
    text = " ".join(shlex.quote(w.text) if w.text.split() != [w.text] else w.text for w in known)
    return bool(known) and fnmatchcase(text, _stars_only(pattern))


def stops_command(rule: Rule, words: Words) -> bool | None:
    """Tell whether a deny or ask rule matches a command, with its options in any order.

    Return None where that depends on a word that is not known.
    """
    if rule.is_textual:
        return _stops_words_as_text(rule, words)
    if not rule.words:
        return True
    if not words[0].is_plain:
        return None
    program, *rest = (word.text for word in rule.words)
    name, wanted_name = program_name(words[0]), os.path.basename(program).lower()
    if name != wanted_name and not fnmatchcase(name, wanted_name):
        return False
    wanted = [text for text in rest if not text.startswith("-")]
    arguments = words[1:]
    given = _flags([word.text for word in arguments])
    has_flags = all(any(_is_flag(flag, one) for one in given) for flag in _flags(rest))
    has_unknown = not all(word.is_known for word in arguments)
    could_match = has_unknown and not wanted
    for operands in _operand_lists(arguments):
        starts = not wanted or bool(operands and _is_word(operands[0], wanted[0]))
        remaining = iter(operands)
        has_words = all(any(_is_word(word, text) for word in remaining) for text in wanted)
        is_whole = rule.is_open or len(operands) == len(wanted)
        if starts and has_words and has_flags and is_whole:
            return True
        could_match |= has_unknown and (starts or bool(operands and not operands[0].is_known))
    return None if could_match else False


def matches_name(rule: Rule, name: str) -> bool:
    """Tell whether a rule's pattern matches a subagent's or a skill's name, in any case."""
    return fnmatchcase(name.lower(), (rule.pattern or "*").lower())


def stops_text(rule: Rule, command: str) -> bool:
    """Tell whether a textual rule matches one simple command as it was written."""
    pattern = " ".join((rule.pattern or "*").split())
    text = " ".join(command.split())
    is_bare = pattern.count("*") == 1 and f"{text} *" == pattern
    return is_bare or fnmatchcase(text, _stars_only(pattern))


def stops_script(rule: Rule, script: str) -> bool:
    """Tell whether a textual rule that spans commands, as `curl * | sh` does, is in a script."""

    def spaced(text: str) -> str:
        return " ".join(_OPERATOR.sub(r" \g<0> ", text).split())

    pattern = rule.pattern or ""
    if not (rule.is_textual and _OPERATOR.search(pattern)):
        return False
    glob = _stars_only(spaced(pattern.removesuffix(" *")))
    return fnmatchcase(f" {spaced(script)} ", f"* {glob} *")


def _stars_only(pattern: str) -> str:
    return re.sub(r"[?\[]", r"[\g<0>]", pattern)


def _stops_words_as_text(rule: Rule, words: Words) -> bool | None:
    rest = [word.text for word in words[1:]]
    programs = (words[0].text, program_name(words[0]))
    if any(stops_text(rule, " ".join([program, *rest])) for program in programs):
        return True
    known = list(takewhile(lambda word: word.is_known, words))
    start = (rule.pattern or "").partition("*")[0]
    if len(known) == len(words) or not start or _OPERATOR.search(rule.pattern or ""):
        return False
    text = "".join(f"{word.text} " for word in known)
    return None if text.startswith(start) or start.startswith(text) else False


def _operand_lists(arguments: Words) -> list[list[Word]]:
    """List the operands, and again without each leading one that could be an option's value."""
    lists = []
    for at, word in enumerate(arguments):
        if not word.text.startswith("-"):
            lists.append([word for word in arguments[at:] if not word.text.startswith("-")])
            if at == 0 or not arguments[at - 1].text.startswith("-"):
                break
    return lists or [[]]


def _is_word(word: Word, wanted: str) -> bool:
    texts = (word.text, os.path.normpath(word.text or "."), *word.matches)
    # A command's ~ arrives expanded, so a rule's has to be too.
    globs = {wanted, os.path.expanduser(wanted) if f"{wanted}/".startswith("~/") else wanted}
    return any(text == glob or fnmatchcase(text, glob) for text in texts for glob in globs)


def _flags(texts: Sequence[str]) -> set[str]:
    flags = set()
    for text in texts:
        if text.startswith("--"):
            flags.add(text)
        elif text.startswith("-"):
            flags.update(f"-{letter}" for letter in text[1:])
    return {_SYNONYMS.get(flag, flag) for flag in flags}


def _is_flag(wanted: str, given: str) -> bool:
    is_short_for = len(given) > 3 and wanted.startswith(given)
    return is_short_for or fnmatchcase(given, wanted) or given.startswith(f"{wanted}=")


def host_of(url: str) -> str:
    """Return a URL's host, or "" if that is not certain."""
    try:
        # Parsers disagree about where the host ends in a URL with a backslash or a blank.
        is_plain = url.isprintable() and not {"\\", " "}.intersection(url)
        return (urlsplit(url).hostname or "") if is_plain else ""
    except ValueError:
        return ""


def matches_host(rule: Rule, host: str) -> bool:
    return rule.pattern is None or fnmatchcase(host.rstrip("."), rule.pattern.lower().rstrip("."))


@frozen
class PathRule:
    """Matches resolved paths against a rule's compiled pattern."""

    rule: Rule
    # Folders ending in a slash, each with an expression for what lies below it.
    places: tuple[tuple[str, re.Pattern[str]], ...]
    is_strict: bool
    is_anywhere: bool  # a bare name is stopped outside the workspace too
    as_written: "PathRule | None" = None  # folding a name changes what ? and [!a] make of it
    starts: tuple[str, ...] = ()  # the resolved paths under which to look for what it matches

    def matches(self, path: str) -> bool:
        if self.rule.pattern is None or (self.as_written and self.as_written.matches(path)):
            return True
        text = comparable(path) if self.is_strict else path
        as_folder = f"{text}/"
        for at, (folder, regex) in enumerate(self.places):
            if as_folder.startswith(folder):
                below = text[len(folder) :]
            elif self.is_anywhere and at == 0:
                below = text[1:]
            else:
                continue
            if regex.search(f"{below}/") and (regex.search(below) or os.path.isdir(path)):
                return True
        return False

    def names(self, path: Path) -> bool:
        """Tell whether the rule picks this file out by name, which it takes to allow a secret."""
        last = (self.rule.pattern or "").rpartition("/")[2]
        if re.sub(r"\\(.)", r"\1", last) == path.name:
            return True
        return bool(last.strip("*?.")) and fnmatchcase(path.name, last)


def path_rule(rule: Rule, root: Path, *, is_strict: bool) -> PathRule:
    """Compile a rule's pattern. It starts at the rule's own project, or else at `root`."""
    pattern = rule.pattern or "**"
    if pattern.startswith("//"):
        base, pattern = "/", pattern[1:]
    elif pattern == "~" or pattern.startswith("~/"):
        base, pattern = os.path.realpath(Path.home()), pattern[1:]
    else:
        base, pattern = str(rule.root or root), re.sub(r"^\.(/|$)", "/", pattern)
    pattern = pattern if pattern.strip("/") else "**"
    places = [(base, pattern)]
    is_anywhere = is_strict and "/" not in pattern.rstrip("/") and bool(pattern.strip("*"))
    # Paths arrive resolved. A link in the workspace is no reason to allow what it points to.
    stem = re.match(r"(?:/?[^/*?\[\\]+(?=/|$))*", pattern)
    if stem and stem[0] and (is_strict or base != str(rule.root or root)):
        real = os.path.realpath(os.path.join(base, stem[0].lstrip("/")))
        real = comparable(real) if is_strict else real
        places.append(("/", escape(real) + pattern[stem.end() :]))
    if is_strict:
        places = [(comparable(folder), folded(text)) for folder, text in places]
    compiled = [(os.path.join(folder, ""), _regex(text)) for folder, text in places]
    needs_both = is_strict and re.search(r"[?\[]|[^ -~]", pattern)
    as_written = (
        evolve(path_rule(rule, root, is_strict=False), is_anywhere=is_anywhere)
        if needs_both
        else None
    )
    start = os.path.realpath(os.path.join(base, stem[0].lstrip("/") if stem else ""))
    starts = (start,) if "/" in pattern.rstrip("/") else (base, start)
    return PathRule(rule, tuple(compiled), is_strict, is_anywhere, as_written, starts)


def escape(path: str) -> str:
    """Spell a path as a pattern that matches it literally."""
    return re.sub(r" $", "[ ]", re.sub(r"[*?\[\]\\]", r"\\\g<0>", path))


def _regex(pattern: str) -> re.Pattern[str]:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    regex, _ = GitIgnoreSpecPattern.pattern_to_regex(pattern)
    return re.compile(regex or "(?!)", re.DOTALL)
