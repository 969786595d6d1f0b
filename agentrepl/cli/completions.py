"""This module makes shell completion scripts from the parsers.

The scripts start no program when Tab is pressed, so they cannot complete a conversation's id.
"""

import argparse
import re
from collections.abc import Iterator
from shlex import quote

from agentrepl.cli.args import SUBCOMMANDS, main_parser
from agentrepl.core.frozen import frozen

_BASH = """\
_agentrepl() {
    local word=${COMP_WORDS[COMP_CWORD]} last=${COMP_WORDS[COMP_CWORD-1]} offers= files= each
    local before="${COMP_WORDS[*]:1:COMP_CWORD-1} "
    # bash takes --mode=ask for three words.
    [[ $last == = ]] && last=${COMP_WORDS[COMP_CWORD-2]}
    [[ $word == = ]] && word=
    case $before in
%s
    esac
    COMPREPLY=($(compgen -W "$offers" -- "$word"))
    if [[ $files ]]; then
        while IFS= read -r each; do COMPREPLY+=("$each"); done < <(compgen -f -- "$word")
    fi
}
complete -o filenames -F _agentrepl agentrepl
"""
_ZSH = """\
#compdef agentrepl
_agentrepl() {
    case "${(j: :)words[2,CURRENT-1]} " in
%s
    esac
}
if [[ $funcstack[1] == _agentrepl ]]; then _agentrepl "$@"; else compdef _agentrepl agentrepl; fi
"""
_FISH = """\
function __agentrepl_before
    set -l words (commandline -opc)
    set -e words[1]
    echo "$words "
end
function __agentrepl_in
    switch (__agentrepl_before)
%s
    end
end
complete -c agentrepl -f
%s
"""


@frozen
class ArgumentOutline:
    """Describes one flag or positional argument of a parser."""

    flags: tuple[str, ...]  # none for one that goes by its position
    value: str  # its name in the help, or empty if it takes none
    choices: tuple[str, ...]
    about: str
    is_value_optional: bool

    @property
    def takes_file(self) -> bool:
        return re.match(r"(FILE|OUT|PATH|DIR)\b", self.value) is not None


@frozen
class CommandOutline:
    """Describes `agentrepl` or one of its subcommands, for the scripts and the manual's tables."""

    words: tuple[str, ...]  # after `agentrepl`
    about: str
    arguments: tuple[ArgumentOutline, ...]
    children: tuple["CommandOutline", ...]

    @property
    def options(self) -> list[ArgumentOutline]:
        return [each for each in self.arguments if each.flags]

    @property
    def takes_file(self) -> bool:
        return any(each.takes_file for each in self.arguments if not each.flags)

    @property
    def gist(self) -> str:
        return self.about.partition(". ")[0].removesuffix(".")


def commands() -> list[CommandOutline]:
    """Return the outline of every command, each before its children."""

    def walk(command: CommandOutline) -> Iterator[CommandOutline]:
        yield command
        for child in command.children:
            yield from walk(child)

    children = {name: SUBCOMMANDS[name].parser() for name in sorted(SUBCOMMANDS)}
    return list(walk(_command((), main_parser(), children)))


def _command(
    words: tuple[str, ...],
    parser: argparse.ArgumentParser,
    children: dict[str, argparse.ArgumentParser],
) -> CommandOutline:
    arguments = []
    for action in parser._actions:  # argparse has no public way to list them
        if isinstance(action, argparse._SubParsersAction):
            children = {**children, **action.choices}
            continue
        choices = tuple(map(str, action.choices or ()))
        value = str(action.metavar or "|".join(choices) or action.dest.upper())
        flags, about = tuple(action.option_strings), action.help or ""
        is_optional = action.nargs in ("?", "*")
        arguments.append(
            ArgumentOutline(flags, value * (action.nargs != 0), choices, about, is_optional)
        )
    below = tuple(_command((*words, name), child, {}) for name, child in children.items())
    return CommandOutline(words, parser.description or "", tuple(arguments), below)


def script(shell: str) -> str:
    """Return the completion script for bash, zsh or fish."""
    # The first case that matches is taken, so a command goes after its children.
    return {"bash": _bash, "zsh": _zsh, "fish": _fish}[shell](commands()[::-1])


def _start(command: CommandOutline) -> str:
    return "".join(f"{word} " for word in command.words)


def _bash(every: list[CommandOutline]) -> str:
    def cases(command: CommandOutline) -> Iterator[str]:
        yield f"    {quote(_start(command))}*)"
        yield "        case $last:$word in"
        flags = " ".join(flag for option in command.options for flag in option.flags)
        yield f"        *:-*) offers={quote(flags)} ;;"
        for option in (each for each in command.options if each.value):
            offer = "files=1" if option.takes_file else f"offers={quote(' '.join(option.choices))}"
            yield f"        {'|'.join(f'{flag}:*' for flag in option.flags)}) {offer} ;;"
        if command.children:
            names = " ".join(child.words[-1] for child in command.children)
            is_next = f"(( COMP_CWORD == {len(command.words) + 1} ))"
            yield f"        *) {is_next} && offers={quote(names)} ;;"
        elif command.takes_file:
            yield "        *) files=1 ;;"
        yield "        esac ;;"

    return _BASH % "\n".join(line for command in every for line in cases(command))


def _zsh(every: list[CommandOutline]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[][:\\]", r"\\\g<0>", text)

    def spec(flag: str, option: ArgumentOutline) -> str:
        if not option.value:
            return f"{flag}[{escaped(option.about)}]"
        offer = f"({' '.join(option.choices)})" if option.choices else " "
        colons, equals = ":" * (1 + option.is_value_optional), "=" * flag.startswith("--")
        value = f"{colons}{escaped(option.value)}:{'_files' if option.takes_file else offer}"
        return f"{flag}{equals}[{escaped(option.about)}]{value}"

    def cases(command: CommandOutline) -> Iterator[str]:
        depth = len(command.words)
        yield f"    {quote(_start(command))}*)"
        if command.children:
            names = " ".join(quote(f"{each.words[-1]}:{each.gist}") for each in command.children)
            yield f"        if (( CURRENT == {depth + 2} )) && [[ $PREFIX != -* ]]; then"
            yield f"            local -a names=({names})"
            yield "            _describe command names; return"
            yield "        fi"
        if depth:
            yield f"        shift {depth} words; (( CURRENT -= {depth} ))"
        yield "        _arguments -S \\"
        for option in command.options:
            yield from (f"            {quote(spec(flag, option))} \\" for flag in option.flags)
        # A blank action would be a message, and keep zsh from inserting a flag.
        yield f"            '*: :{'_files' if command.takes_file else '()'}' ;;"

    return _ZSH % "\n".join(line for command in every for line in cases(command))


def _fish(every: list[CommandOutline]) -> str:
    def quoted(text: str) -> str:
        return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"

    def name(command: CommandOutline) -> str:
        return "-".join(("agentrepl", *command.words))

    def lines(command: CommandOutline) -> Iterator[str]:
        start = f"complete -c agentrepl -n '__agentrepl_in {name(command)}'"
        is_next = quoted(f'test (__agentrepl_before) = "{" ".join(command.words)} "')
        for child in command.children:
            yield f"complete -c agentrepl -n {is_next} -a {child.words[-1]} -d {quoted(child.gist)}"
        if command.takes_file:
            yield f"{start} -F"
        for option in command.options:
            words = [f"-l {f[2:]}" if f.startswith("--") else f"-s {f[1:]}" for f in option.flags]
            if option.value and not option.is_value_optional:
                words.append("-r -F" if option.takes_file else "-x")
            if option.choices:
                words.append(f"-a {quoted(' '.join(option.choices))}")
            yield f"{start} {' '.join(words)} -d {quoted(option.about)}"

    cases = (
        f"        case {quoted(_start(each) + '*')}\n            test $argv = {name(each)}"
        for each in every
    )
    return _FISH % ("\n".join(cases), "\n".join(line for each in every for line in lines(each)))
