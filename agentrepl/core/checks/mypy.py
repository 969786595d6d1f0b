"""Parses mypy's errors and its closing line."""

from agentrepl.core.calls import Check, CheckFailure
from agentrepl.core.checks.parser import NUMBER, Lines, Parser, line_pattern

_LINE = line_pattern(
    rf"(?P<path>[^\s:]+\.pyi?)(?::(?P<line>{NUMBER})(?::\d+)*)?: error: (?P<message>.*?)"
    r"(?:  \[(?P<code>[a-z-]+)\])?",
    rf"Found (?P<total>{NUMBER}) errors? in \d+ files? \((?:checked|errors prevented) .*\)",
    r"Success: no issues found in \d+ source files?",
)


def parse(lines: Lines) -> Check | None:
    failures: list[CheckFailure] = []
    totals: list[int] = []
    for found in lines.matching(_LINE):
        if found["path"]:
            line = int(found["line"]) if found["line"] else None
            failures.append(
                CheckFailure(found["path"], line, found["code"] or "", found["message"])
            )
        else:
            totals.append(int(found["total"] or 0))
    if not totals and not any(failure.name for failure in failures):
        return None
    failed = max(sum(totals), len(failures))
    return Check("mypy", failed=failed, failures=tuple(failures), is_static=True)


PARSER = Parser(parse, (": error: ", " source file", "(errors prevented "))
