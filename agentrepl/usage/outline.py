"""The commands and their arguments, as the parsers declare them."""

import argparse
import re
from collections.abc import Iterator

from agentrepl.records import frozen
from agentrepl.usage.parsers import main_parser
from agentrepl.usage.subcommands import SUBCOMMANDS


@frozen
class Argument:
    flags: tuple[str, ...]  # none for one that goes by its position
    value: str  # its name in the help, or empty if it takes none
    choices: tuple[str, ...]
    about: str
    is_value_optional: bool

    @property
    def takes_file(self) -> bool:
        return re.match(r"(FILE|OUT|PATH)\b", self.value) is not None


@frozen
class Command:
    words: tuple[str, ...]  # after `agentrepl`
    about: str
    arguments: tuple[Argument, ...]
    children: tuple["Command", ...]

    @property
    def options(self) -> list[Argument]:
        return [each for each in self.arguments if each.flags]

    @property
    def takes_file(self) -> bool:
        return any(each.takes_file for each in self.arguments if not each.flags)

    @property
    def gist(self) -> str:
        return self.about.partition(". ")[0].removesuffix(".")


def commands() -> list[Command]:
    """Each comes before its children."""

    def walk(command: Command) -> Iterator[Command]:
        yield command
        for child in command.children:
            yield from walk(child)

    children = {name: SUBCOMMANDS[name].parser() for name in sorted(SUBCOMMANDS)}
    return list(walk(_command((), main_parser(), children)))


def _command(
    words: tuple[str, ...],
    parser: argparse.ArgumentParser,
    children: dict[str, argparse.ArgumentParser],
) -> Command:
    arguments = []
    for action in parser._actions:  # argparse has no public way to list them
        if isinstance(action, argparse._SubParsersAction):
            children = {**children, **action.choices}
            continue
        choices = tuple(map(str, action.choices or ()))
        value = str(action.metavar or "|".join(choices) or action.dest.upper())
        flags, about = tuple(action.option_strings), action.help or ""
        is_optional = action.nargs in ("?", "*")
        arguments.append(Argument(flags, value * (action.nargs != 0), choices, about, is_optional))
    below = tuple(_command((*words, name), child, {}) for name, child in children.items())
    return Command(words, parser.description or "", tuple(arguments), below)
