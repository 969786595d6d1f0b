"""Allows for the variables that earlier commands exported, so that they widen nothing.

A program that they could change is no longer proven to read only, and no longer has the spelling
that a rule allows. A variable's value is never put in an act, since acts reach the audit log.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from attrs import evolve

from agentrepl.core.decision import Risk
from agentrepl.policy.shell.acts import INTERPRETER, SHELLS, Act, ActKind, Word, program_name
from agentrepl.policy.shell.git import AUTHORSHIP
from agentrepl.policy.shell.words import is_inert

_LABELS = frozenset({"VIRTUAL_ENV_PROMPT", "CONDA_PROMPT_MODIFIER"})
# What a language's own programs read, and the file and text tools do not.
_OF_A_LANGUAGE = re.compile(
    r"(PYTHON|NODE_|RUBY|PERL|GEM_|PIP_|UV_|CARGO_|RUST|JAVA_|CONDA_).*|GOPATH|CLASSPATH"
)
# What the loader, the C library or a program that is proven to read only may act on.
_OF_A_READER = re.compile(
    r"(_?LD|DYLD|GIT|LC|XDG|GLIBC|GCONV|MALLOC|SSH|GNUPG|GPG|GREP|RIPGREP|RG|JQ|G?AWK|TAR|TAPE|GZIP"
    r"|XZ|ZSTD|BZIP|UNZIP|ZIP|LESS|MAGIC|LANG|TZ|TERM|TREE|FD|PS|LSOF|DIFF|OPENSSL|RES|_POSIX)"
    r"(_.*|[A-Z0-9]*)|.*(PATH|OPTS|OPTIONS|CONF|PAGER|EDITOR|VISUAL|SHELL|ASKPASS|HOME|PRELOAD).*"
)
# What makes one program that only lists load code, write a log or reach another machine.
_OF_A_LISTING = {
    **dict.fromkeys(("pip", "pip3"), r"(PYTHON|PIP_).*"),
    "docker": r"DOCKER_(HOST|CONTEXT|CONFIG)",
}
_BUILTINS = frozenset(
    {"cd", "echo", "printf", "pwd", "true", "false", ":", "test", "[", "[[", "export", "unset"}
    | {"set", "read", "exit", "wait", "break", "continue", "type", "source", ".", "deactivate"}
)
# Other programs start these by name, so one in the wrong place could change any command.
_HELPERS = (
    *sorted(SHELLS),
    *("env", "git", "ssh", "gpg", "less", "cat", "echo", "sed", "grep", "awk", "diff", "pr"),
    *("gzip", "bzip2", "xz", "zstd", "lz4", "brotli", "uncompress", "git-lfs", "man", "sort"),
)


def allow_for_exports(acts: Sequence[Act], exported: Mapping[str, str | None]) -> Iterator[Act]:
    """Yield the acts as they are to be judged, in a shell that starts with these variables."""
    names = sorted(name for name, value in exported.items() if not _is_harmless(name, value))
    path = _SearchPath(exported.get("PATH") or "") if "PATH" in exported else None
    for act in acts:
        programs = [words[0].text for words in act.spellings if words]
        if act.is_guess or all(program in _BUILTINS for program in programs):
            if path and not act.is_guess and {"source", "."}.intersection(programs):
                path.forget_virtual_env(exported.get("VIRTUAL_ENV"))
            yield act
        else:
            yield _with_exports(act, programs, names, path)
        if path:
            path.note_writes(act.writes)


def allow_for_listings(acts: Sequence[Act], variables: Mapping[str, str | None]) -> Iterator[Act]:
    """Yield the acts, with a listing no longer proven if its program obeys one of the variables.

    This holds for those of trusted settings too, since the model can write where they point.
    """
    names = sorted(name for name, value in variables.items() if not _is_harmless(name, value))
    for act in acts:
        programs = (program_name(words[0]) for words in act.spellings if words)
        patterns = [_OF_A_LISTING[each] for each in programs if each in _OF_A_LISTING]
        causes = [name for name in names if any(re.fullmatch(each, name) for each in patterns)]
        if causes and act.kind is ActKind.PROVEN:
            note = f"runs with {causes[0]} set, which can change what runs"
            yield evolve(act, kind=ActKind.RUNS, note=note, risk=Risk.MEDIUM)
        else:
            yield act


def _is_harmless(name: str, value: str | None) -> bool:
    """Tell whether a variable changes no program. PATH and what goes with it are judged apart."""
    is_apart = name in ("PATH", "VIRTUAL_ENV", *_LABELS)
    return is_apart or (value is not None and is_inert(Word(f"{name}={value}")))


def _with_exports(
    act: Act, programs: list[str], names: list[str], path: "_SearchPath | None"
) -> Act:
    moved = {name: place for name in programs if path and (place := path.new_place(name))}
    unsure = ["PATH"] * bool(path and path.is_unsure)
    of_readers = [n for n in names if _OF_A_READER.fullmatch(n) and not _OF_A_LANGUAGE.fullmatch(n)]
    if moved or unsure or not all(map(AUTHORSHIP.match, of_readers)):
        act = evolve(act, plain_git="")
    if act.kind in (ActKind.PROVEN, ActKind.REVEALS):
        is_toolchain = any(map(INTERPRETER.fullmatch, programs)) or any(
            word.text.lstrip("-") in ("version", "V") for words in act.spellings for word in words
        )
        causes = names if is_toolchain else of_readers
        if not (causes or moved or unsure):
            return act
        act = evolve(act, kind=ActKind.RUNS, note="", risk=Risk.MEDIUM)
    if not (names or moved or unsure):
        return act
    settings = tuple(Word(f"{name}=...") for name in (*unsure, *names))
    forms = tuple(
        (*settings, *(Word(moved[word.text]) if word.text in moved else word for word in words))
        for words in act.forms
    )
    if moved:
        cause = f"runs {', '.join(moved.values())}, by the PATH that was exported"
    else:
        cause = f"runs with {', '.join((*unsure, *names)[:3])} exported, which can change what runs"
    note = f"{act.note}; {cause}" if act.note else cause
    return evolve(act, forms=forms, note=note, is_exact=False)


class _SearchPath:
    """Compares an exported PATH with agentrepl's own."""

    def __init__(self, value: str) -> None:
        self._folders = value.split(":")
        self._added = [each for each in self._folders if each not in os.get_exec_path()]
        # Where a relative folder leads changes with each `cd`.
        self.is_unsure = not all(map(os.path.isabs, self._added)) or any(
            map(self.new_place, _HELPERS)
        )

    def new_place(self, program: str) -> str | None:
        """Return where a program is now found, if that is not where it would have been."""
        if "/" in program or program in _BUILTINS:
            return None
        found = shutil.which(program, path=":".join(filter(os.path.isabs, self._folders)))
        return None if found == shutil.which(program) else found

    def note_writes(self, paths: Sequence[Path]) -> None:
        """Allow for a part of the command that may put a program into an added folder."""
        folders = [Path(os.path.realpath(folder)) for folder in self._added if paths]
        self.is_unsure |= any(
            path.is_relative_to(folder) or folder.is_relative_to(path)
            for path in paths
            for folder in folders
        )

    def forget_virtual_env(self, folder: str | None) -> None:
        """Judge what follows `source` as in a new shell, where that may set any PATH as well."""
        self._folders = [each for each in self._folders if each != f"{folder}/bin"]
