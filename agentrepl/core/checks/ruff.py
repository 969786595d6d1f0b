"""Parses the output of `ruff check`, in its full and its concise format."""

from agentrepl.core.calls import Check, CheckFailure
from agentrepl.core.checks.parser import NUMBER, Lines, Parser, line_pattern

_PLACE = rf"(?P<path>[^\s:]+)(?::cell \d+)?:(?P<line>{NUMBER}):\d+"
_LINE = line_pattern(
    rf"(?:{_PLACE}: )?(?P<code>[A-Z]{{1,5}}\d{{3,4}}|invalid-syntax):? "
    r"(?:\[\*\] )?(?P<message>.*)",
    rf" +--> (?P<file>[^\s:]+)(?::cell \d+)?:(?P<row>{NUMBER}):\d+",
    rf"Found (?P<total>{NUMBER}) errors?(?: \(\d+ fixed, (?P<left>{NUMBER}) remaining\))?\.",
    r"(?P<clean>All checks passed!)",
    r"(?P<fixable>\[\*\] \d+ fixable with .*|No fixes available \(.*)",
)


def parse(lines: Lines) -> Check | None:
    failures: list[CheckFailure] = []
    heading = None  # in the full format, the place comes on the next line
    totals: list[int] = []
    is_certain = False  # other tools say "Found 2 errors." too
    for found in lines.matching(_LINE):
        if found["path"]:
            line = int(found["line"])
            failures.append(CheckFailure(found["path"], line, found["code"], found["message"]))
        elif found["file"] and heading:
            line = int(found["row"])
            failures.append(CheckFailure(found["file"], line, heading["code"], heading["message"]))
        elif found["total"] or found["clean"]:
            totals.append(int(found["left"] or found["total"] or 0))
        is_certain |= bool(found["left"] or found["clean"] or found["fixable"])
        heading = found if found["code"] and not found["path"] else None
    if not totals or not (failures or is_certain):
        return None
    failed = sum(totals)
    return Check("ruff", failed=failed, failures=tuple(failures) if failed else (), is_static=True)


PARSER = Parser(parse, ("\nFound ", "\nAll checks passed!"), lookalike="ty")
