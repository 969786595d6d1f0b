"""Splits arguments into options and operands, and refuses any option that is not listed.

In a list of options, `-abc` is three switches and `-#` allows `-5`. A final `=` means that they
take a value, `<` that the value is a file to read, and `?` that a value may be attached. A long
switch may have `=value` attached. Abbreviations are not listed, so they are refused.
"""

from collections.abc import Iterator, Sequence
from functools import cache

from attrs import Factory, define

from agentrepl.policy.commands.nodes import Unproven
from agentrepl.policy.commands.words import Word

UNKNOWN_ARGUMENT = "has an argument that is known only when it runs"


@define
class Options:
    given: dict[str, list[Word]] = Factory(dict)
    operands: list[Word] = Factory(list)
    files: list[Word] = Factory(list)
    late: list[Word] = Factory(list)  # values after an operand, which macOS takes for operands

    def has(self, *names: str) -> bool:
        return any(name in self.given for name in names)

    def values(self, *names: str) -> list[Word]:
        return [value for name in names for value in self.given.get(name, ())]


@cache
def _table(listed: str) -> dict[str, str]:
    table: dict[str, str] = {}
    for entry in listed.split():
        name = entry.rstrip("=<?")
        names = [name] if name.startswith("--") else [f"-{letter}" for letter in name[1:]]
        table |= dict.fromkeys(names, entry[len(name) :])
    return table


def parse_options(listed: str, words: Sequence[Word], *, stops: bool = False) -> Options:
    """With `stops`, options end at the first operand. Raises `Unproven`."""
    table, options, rest = _table(listed), Options(), iter(words)
    for word in rest:
        text = word.text
        if not (word.is_known or word.found_in):
            raise Unproven(UNKNOWN_ARGUMENT)
        if text == "--":
            options.operands += rest
        elif text == "-" or not text.startswith("-"):
            options.operands += [word, *rest] if stops else [word]
        elif text.startswith("--"):
            name, equals, value = text.partition("=")
            _add(options, table, name, value if equals else None, rest)
        elif not (text[1:].isdigit() and "-#" in table):
            for at, letter in enumerate(text[1:], 2):
                takes_value = bool(table.get(f"-{letter}"))
                _add(options, table, f"-{letter}", (takes_value and text[at:]) or None, rest)
                if takes_value:
                    break
    return options


def _add(
    options: Options, table: dict[str, str], name: str, attached: str | None, rest: Iterator[Word]
) -> None:
    if name not in table:
        raise Unproven(f"has {name}, which may do more than read")
    values = options.given.setdefault(name, [])
    if attached is not None:
        value = Word(attached)
    elif table[name] in ("=", "<"):
        value = next(rest, Word(""))
        options.late += [value] if options.operands else []
    else:
        return
    if not value.is_single or value.is_match or len(value.matches) > 1:
        raise Unproven(UNKNOWN_ARGUMENT)
    values.append(value)
    if table[name] == "<":
        options.files.append(value)
