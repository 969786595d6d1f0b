"""Which variables are harmless to set, and to show."""

import os
import re

from agentrepl.policy.commands.words import Word

_INERT = re.compile(
    r"(CI|NO_COLOR|FORCE_COLOR|CLICOLOR|TERM|COLUMNS|LINES|NODE_ENV|RUST_BACKTRACE|RUST_LOG|DEBUG"
    r"|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED)|GIT_TERMINAL_PROMPT)=[\w.,:*=-]*"
    r"|TZ=[\w+-]+(/\w+)?|(LANG|LC_[A-Z]+)=(C|POSIX|\w+\.(UTF-8|utf8))"
    r"|(GIT_)?PAGER=(cat)?|(GIT_)?EDITOR=true"
)
_OF_THE_SHELL = re.compile(
    r"(BASH|COMP|HIST|LC_|LD_|DYLD_|GIT_|PS\d|OPT|TEXTDOMAIN|READLINE|MAIL|EPOCH|GLOB).*"
    r"|.*(PATH|IGNORE|RANDOM|PWD|OPTS|UID)|IFS|HOME|ENV|LANG|SECONDS|LINENO|TMPDIR|TMOUT|SHLVL|_"
    r"|POSIXLY_CORRECT|FUNCNEST|FUNCNAME|PPID|GROUPS|DIRSTACK|PIPESTATUS|PROMPT_COMMAND|REPLY"
)
_SECRET = re.compile("KEY|TOKEN|SECRET|PASS|CRED|AUTH|_URL|_DSN")
_PUBLIC = re.compile(
    r"HOME|PWD|OLDPWD|USER|LOGNAME|SHELL|TERM|COLORTERM|TERM_PROGRAM|LANG|LC_\w+|TMPDIR|EDITOR|TZ"
    r"|\w*PATH|\w+_HOME|VIRTUAL_ENV|CONDA_PREFIX|NODE_ENV|CI|HOSTNAME|COLUMNS|LINES|SHLVL|_"
)


def is_inert(assignment: Word) -> bool:
    """Whether `NAME=value` in a program's environment leaves it the same program."""
    return assignment.is_known and bool(_INERT.fullmatch(assignment.text))


def is_private(name: str) -> bool:
    """Whether setting it, without exporting it, is seen by neither bash nor a program."""
    is_name = name.isascii() and name.isidentifier()
    return is_name and name not in os.environ and not _OF_THE_SHELL.fullmatch(name)


def may_be_secret(name: str) -> bool:
    return not _PUBLIC.fullmatch(name) and (name in os.environ or bool(_SECRET.search(name)))
