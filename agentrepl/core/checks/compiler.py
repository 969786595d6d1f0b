"""Parses compilers' errors at a `file:line:column`, as gcc, clang, rustc and go print them."""

from agentrepl.core.calls import Check, CheckFailure
from agentrepl.core.checks.parser import NUMBER, Lines, Parser, line_pattern

_LINE = line_pattern(
    rf"(?P<path>[^\s:]+\.\w+):(?P<line>{NUMBER}):\d+: "
    r"(?P<error>(?:fatal )?error: )?(?P<message>.*)",
    r"(?P<level>error|warning)(?:\[(?P<code>\w+)\])?: (?P<heading>.*)",
    rf" +--> (?P<file>[^\s:]+):(?P<row>{NUMBER}):\d+",
    r"# (?P<package>[\w./-]+)(?: \[.*\])?",
)


def parse(lines: Lines) -> Check | None:
    """Return the errors. Warnings alone fail nothing, and are left as they were printed."""
    failures: list[CheckFailure] = []
    heading = None  # rustc gives the place on the next line
    is_go = False  # its errors have no label, but follow the name of their package
    for found in lines.matching(_LINE):
        if found["path"] and (found["error"] or (is_go and found["path"].endswith(".go"))):
            failures.append(CheckFailure(found["path"], int(found["line"]), "", found["message"]))
        elif found["file"] and heading:
            code, line = heading["code"] or "", int(found["row"])
            failures.append(CheckFailure(found["file"], line, code, heading["heading"]))
        is_go |= bool(found["package"])
        heading = found if found["level"] == "error" else None
    if not (distinct := tuple(dict.fromkeys(failures))):
        return None
    return Check("compiler", failed=len(distinct), failures=distinct, is_static=True)


PARSER = Parser(parse, ("error", ".go:"), adds_up=True)
