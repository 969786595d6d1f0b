"""Parses the output of Python's unittest, which Django's test runner prints too."""

import re
from collections import Counter

from attrs import evolve

from agentrepl.core.calls import Check, CheckFailure
from agentrepl.core.checks.parser import NUMBER, Lines, Parser, is_library, line_pattern

_LINE = line_pattern(
    r"(?:FAIL|ERROR): (?P<test>\S+) \([\w.]+\)(?P<case> .*)?",
    rf'  File "(?P<path>[^"\n]+)", line (?P<line>{NUMBER}).*',
    rf"Ran (?P<ran>{NUMBER}) tests? in \d+\.\d+s",
    r"(?P<verdict>OK|FAILED)(?: \((?P<counts>[a-z =,\d]+)\))?",
    r"(?P<error>[A-Za-z_][\w.]*(?:: .*)?)",
)
_COUNT = re.compile(rf"([a-z][a-z ]*)=({NUMBER})")


def parse(lines: Lines) -> Check | None:
    tally = Counter[str]()
    failures: list[CheckFailure] = []
    ran: int | None = None
    for found in lines.matching(_LINE):
        last = failures[-1] if failures and not failures[-1].message else None
        if found["test"]:
            failures.append(CheckFailure(name=found["test"] + (found["case"] or "")))
        elif found["path"] and last and not last.path and not is_library(found["path"]):
            failures[-1] = evolve(last, path=found["path"], line=int(found["line"]))
        elif found["error"] and last and last.path:
            failures[-1] = evolve(last, message=found["error"])
        elif found["ran"]:
            ran = int(found["ran"])
        elif found["verdict"] and ran is not None:
            tally.update({word: int(n) for word, n in _COUNT.findall(found["counts"] or "")})
            tally["ran"] += ran
            ran = None
    if not tally["ran"] and not tally["errors"]:
        return None
    failed = tally["failures"] + tally["errors"] + tally["unexpected successes"]
    skipped = tally["skipped"] + tally["expected failures"]
    passed = max(0, tally["ran"] - failed - skipped)  # each subtest that fails is counted
    listed = tuple(failures) if failed else ()
    return Check("unittest", passed=passed, failed=failed, skipped=skipped, failures=listed)


PARSER = Parser(parse, ("\nRan ",), r"\w+ \([\w.]+\) \.\.\. ok")
