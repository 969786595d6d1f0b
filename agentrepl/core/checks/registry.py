"""Lists the check parsers, and runs them over a command's output.

Errors, and test files that do not load, count as failed tests. A check never changes the status of
its call, but the filter and the motions for failures find a row whose check failed.
"""

import re
from collections.abc import Callable

from attrs import evolve

from agentrepl.core.calls import Check, CheckFailure
from agentrepl.core.checks import (
    cargo_test,
    compiler,
    go_test,
    jest,
    mypy,
    pytest,
    ruff,
    tsc,
    unittest,
    vitest,
)
from agentrepl.core.checks.parser import Lines, line_pattern

MAX_CHARACTERS = 16 * 1024 * 1024  # of longer output, the start and the end are read
MAX_FAILURES = 100  # that are kept of one check; its tally counts them all
_END_CHARACTERS = 64_000
_MESSAGE_CHARACTERS = 200
_COMMAND_CHARACTERS = 4_000
_NOT_PROGRAMS = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[<>]&|&>|(?<!\S)#[^\n]*""", re.DOTALL)
_SHOWS_TEXT = re.compile(
    r"(?:(?:do|then|else|if)\s+)?(?:\S*/)?(?:"
    r"z?cat|bat|tac|nl|head|tail|less|more|sed|awk|cut|sort|uniq|tr|wc|jq|[efz]?grep|rg|diff"
    r"|cd|ls|pwd|echo|sleep|true|test|\[|for|done|fi"
    r"|git(?: --no-pager| -C \S+)* (?:show|log|diff|grep|status)|gh (?:run|pr|issue) view"
    r")(?:\s|$)"
)
_CUTS = re.compile(
    r"(?<!\|)\|&?\s*(?P<program>head|tail|sed|awk|[ef]?grep|rg)\b(?P<options>[^|;&]*)"
)
_LINE_LIMIT = re.compile(r"\s*(?:(?:-n\s*|--lines[= ]|-)(\d{1,9})\s*)?")
_USUAL_LINE_LIMIT = 10
_INVERTS = re.compile(r"\s-[A-Za-z]*v")

PARSERS = (
    pytest.PARSER,
    unittest.PARSER,
    jest.PARSER,
    vitest.PARSER,
    cargo_test.PARSER,
    go_test.PARSER,
    tsc.PARSER,
    mypy.PARSER,
    ruff.PARSER,
    compiler.PARSER,  # last, since other tools print lines of its shape
)
_PASSING = line_pattern(*(parser.passing for parser in PARSERS if parser.passing))


def parse_checks(
    output: str, command: str = "", checkpoint: Callable[[], None] = lambda: None
) -> tuple[Check, ...]:
    """Return a check for each tool that is recognised in the output, which may be coloured.

    A command that only shows saved text has none. `checkpoint` is called often, and may raise to
    end the work.
    """
    if _only_shows_text(command):
        return ()
    cuts = _cuts(command, output)
    is_cut = bool(cuts) or len(output) > MAX_CHARACTERS
    may_hide_failure = not cuts <= {"tail", "grep -v"}
    if len(output) > MAX_CHARACTERS:
        output = f"{output[: MAX_CHARACTERS - _END_CHARACTERS]}\n{output[-_END_CHARACTERS:]}"
    lines = Lines(output, checkpoint)
    words = set(re.findall(r"[\w-]+", command))
    checks: list[Check] = []
    for parser in PARSERS:
        # Beside a check that failed, such lines are its own, or what its tests printed.
        if parser is compiler.PARSER and any(check.failed for check in checks):
            continue
        check = parser.parse(lines) if lines.has(*parser.signs) else None
        if check and parser.adds_up and is_cut:
            check = evolve(check, is_partial=True) if check.failed or not may_hide_failure else None
        if check and not (parser.lookalike in words and check.tool not in words):
            checks.append(evolve(check, failures=tuple(map(_brief, check.failures[:MAX_FAILURES]))))
    return tuple(checks)


def without_passing_lines(text: str) -> tuple[str, int]:
    """Remove the lines that only say that a test passed, and return how many there were too."""
    rest, count = _PASSING.subn("", f"\n{text}\n")
    return rest[1:-1], count


def _only_shows_text(command: str) -> bool:
    """Tell whether a command runs nothing but programs such as `cat`, `tail` and `git show`."""
    if len(command) > _COMMAND_CHARACTERS or "$(" in command or "`" in command:
        return False
    parts = [part.strip() for part in re.split(r"[;&|()\n]", _NOT_PROGRAMS.sub(" ", command))]
    return any(parts) and all(_SHOWS_TEXT.match(part) for part in parts if part)


def _cuts(command: str, output: str) -> set[str]:
    """Return the programs in a command's pipes that may have left lines out of this output."""
    found = set()
    for cut in _CUTS.finditer(_NOT_PROGRAMS.sub(" '' ", command[:_COMMAND_CHARACTERS])):
        program, options = cut["program"], cut["options"]
        if program not in ("head", "tail"):
            is_inverted = program not in ("sed", "awk") and _INVERTS.search(options)
            found.add("grep -v" if is_inverted else program)
            continue
        limit = _LINE_LIMIT.fullmatch(options)
        if not limit or output.rstrip("\n").count("\n") + 2 >= int(limit[1] or _USUAL_LINE_LIMIT):
            found.add(program)
    return found


def _brief(failure: CheckFailure) -> CheckFailure:
    """Shorten a message at a space, so that no half of a secret is left for masking to miss."""
    message = " ".join(failure.message.split())
    if len(message) > _MESSAGE_CHARACTERS:
        message = message[:_MESSAGE_CHARACTERS].rpartition(" ")[0] + "…"
    return evolve(failure, path=failure.path.removeprefix("./"), message=message)
