"""Parses the errors of `tsc`, plain or `--pretty`. It prints nothing if all is well."""

from agentrepl.core.calls import Check, CheckFailure
from agentrepl.core.checks.parser import NUMBER, Lines, Parser, line_pattern

_LINE = line_pattern(
    rf"(?:(?P<path>[^\s:]+)[(:](?P<line>{NUMBER})[,:]\d+(?:\):| -) )?"
    r"error (?P<code>TS\d+): (?P<message>.*)",
    rf"Found (?P<total>{NUMBER}) errors? in (?:the same file, .*|\d+ files\.|\S+:\d+)",
)


def parse(lines: Lines) -> Check | None:
    failures: list[CheckFailure] = []
    total = 0
    for found in lines.matching(_LINE):
        if found["total"]:
            total += int(found["total"])
        else:
            line = int(found["line"]) if found["line"] else None
            failures.append(
                CheckFailure(found["path"] or "", line, found["code"], found["message"])
            )
    if not failures:
        return None
    return Check("tsc", failed=max(total, len(failures)), failures=tuple(failures), is_static=True)


PARSER = Parser(parse, ("error TS",), adds_up=True)
