"""What is known of the shell between two commands, and the builtins that change it."""

import os
import re
from collections.abc import Mapping

from attrs import evolve

from agentrepl.policy.commands.acts import Act, Kind, Words
from agentrepl.policy.commands.programs import SHOWS_ENVIRONMENT, Invocation
from agentrepl.policy.commands.variables import is_inert, is_private
from agentrepl.policy.commands.words import Word
from agentrepl.records import frozen

_MAX_FOLDERS = 4
_MAX_VALUE_CHARS = 1024  # each `a=$a$a` doubles one
_INHERITED = ("HOME", "TMPDIR", "USER")
_MOVERS = ("cd", "pushd", "popd", "eval")
_SETTERS = re.compile(
    r"source|\.|eval|export|unset|declare|typeset|local|readonly|read|mapfile|readarray|let|printf"
    r"|getopts|wait"
)
_SET = re.compile(r"( [-+][euxv]*o (pipefail|errexit|nounset|xtrace)| [-+][euxv]+)+")


@frozen
class State:
    """It is in one of `folders`, where None is any. With none, this point is not reached."""

    folders: tuple[str | None, ...]
    values: Mapping[str, str]  # of the variables that are known

    @staticmethod
    def at_start(folder: str | None, settings: Words) -> "State":
        names = () if settings else _INHERITED
        return State((folder,), {name: os.environ[name] for name in names if name in os.environ})

    def values_in(self, folder: str | None) -> Mapping[str, str]:
        return {**self.values, "PWD": folder} if folder else self.values

    def having(self, name: str, value: Word | None) -> "State":
        values = {key: text for key, text in self.values.items() if key != name}
        if value and value.is_known and len(value.text) <= _MAX_VALUE_CHARS:
            values[name] = value.text
        return evolve(self, values=values)

    def merged(self, other: "State") -> "State":
        if not (self.folders and other.folders):
            return self.or_else(other)
        folders = tuple(dict.fromkeys((*self.folders, *other.folders)))
        return State(
            folders if len(folders) <= _MAX_FOLDERS else (None,),
            {name: text for name, text in self.values.items() if other.values.get(name) == text},
        )

    def or_else(self, other: "State") -> "State":
        return self if self.folders else other

    def after(self, words: Words) -> "State":
        """Forget what a builtin that was not followed may have changed."""
        name = words[0].text
        is_setter = _SETTERS.fullmatch(name) and (name != "printf" or Word("-v") in words)
        kept = {k: v for k, v in self.values.items() if k in _INHERITED and name in ("source", ".")}
        return State(
            (None,) if name in _MOVERS else self.folders, kept if is_setter else self.values
        )


@frozen
class Builtin:
    act: Act
    passed: State
    failed: State
    assigned: tuple[str, ...] = ()


def apply_builtin(call: Invocation, state: State, is_untouched: bool) -> Builtin | None:
    """Follow a harmless use of a builtin. `is_untouched`: nothing before it can move a folder."""
    words = call.words
    name, texts = words[0].text, [word.text for word in words[1:]]
    act = Act(Kind.PROVEN, "changes nothing", forms=(words,), spellings=(words,))
    settings = [word for word in call.settings if (name, word.text) != ("read", "IFS=")]
    if settings or not words[0].is_plain:
        return None
    if name == "cd":
        return _cd(evolve(act, note="changes folder"), words[1:], state, is_untouched)
    if not all(word.is_plain for word in words):
        return None
    if name in ("export", "set", "declare", "typeset") and texts in ([], ["-p"]):
        return Builtin(evolve(SHOWS_ENVIRONMENT, forms=(words,), spellings=(words,)), state, state)
    if name == "read" and (names := [text for text in texts if text != "-r"]):
        for variable in names:
            state = state.having(variable, None)
        return Builtin(act, state, state, tuple(names)) if all(map(is_private, names)) else None
    is_harmless = (
        (name == "set" and _SET.fullmatch("".join(f" {text}" for text in texts)))
        or (name == "export" and all(map(is_inert, words[1:])))
        or (name in ("exit", "break", "continue", "wait") and all(map(str.isdigit, texts)))
    )
    return Builtin(act, state, state) if is_harmless else None


def _cd(act: Act, arguments: Words, state: State, is_untouched: bool) -> Builtin:
    (folder,) = state.folders
    home = state.values.get("HOME")
    target = arguments[0] if arguments else Word(home or "", is_known=bool(home))
    text = target.text
    is_searched = os.environ.get("CDPATH") and not re.match(r"/|\.\.?(/|$)", text)
    is_lost = len(arguments) > 1 or not target.is_plain or text.startswith("-") or is_searched
    if is_lost or (folder is None and not text.startswith("/")):
        return Builtin(act, evolve(state, folders=(None,)), state)
    # bash takes `..` off the path as it was typed, and only if that fails follows the links.
    joined = os.path.join(folder or "/", text)
    typed = os.path.normpath(joined)
    if ".." in text.split("/") and os.path.realpath(typed) != (real := os.path.realpath(joined)):
        return Builtin(act, evolve(state, folders=(typed, real)), state)
    is_sure = is_untouched and os.path.isdir(joined) and os.access(joined, os.X_OK)
    failed = evolve(state, folders=()) if is_sure else state
    return Builtin(act, evolve(state, folders=(typed,)), failed)
