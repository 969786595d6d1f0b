"""Parses jest's output: a block for each failure, and the tallies of suites and tests."""

from collections import Counter

from attrs import evolve

from agentrepl.core.calls import Check, CheckFailure
from agentrepl.core.checks.parser import NUMBER, Lines, Parser, counts, is_library, line_pattern

_BROKEN_SUITE = "Test suite failed to run"
_LINE = line_pattern(
    rf"Tests: +(?P<tally>(?:{NUMBER} [a-z]+, )*{NUMBER} total)",
    rf"Test Suites: +(?P<suites>{NUMBER} failed), .*",
    r" ?(?:FAIL|PASS) +(?P<file>\S+).*",
    r"  ● (?P<test>.+)",
    rf" +at (?:[^(\n]*\()?(?P<path>[^\s()]+):(?P<line>{NUMBER}):\d+\)?",
    r"    (?P<message>\S.*)",
)


def parse(lines: Lines) -> Check | None:
    tally = Counter[str]()
    # By file and name, since a long run prints every failure again at its end.
    failures: dict[tuple[str, str], CheckFailure] = {}
    file, name, failed_suites = "", "", 0
    for found in lines.matching(_LINE):
        last = failures.get((file, name))
        if found["tally"]:
            tally.update(counts(found["tally"]))
        elif found["suites"]:
            failed_suites += counts(found["suites"])["failed"]
        elif found["file"]:
            file, name = found["file"], ""
        elif found["test"]:
            name = found["test"]
            if name != "Console":
                failures.setdefault((file, name), CheckFailure(file, name=name))
        elif found["path"] and last and last.line is None and not is_library(found["path"]):
            failures[file, name] = evolve(last, path=found["path"], line=int(found["line"]))
        elif found["message"] and last and not last.message:
            failures[file, name] = evolve(last, message=found["message"])
    broken = sum(name == _BROKEN_SUITE for _, name in failures)
    failed = max(tally["failed"] + broken, failed_suites)
    if not tally or not (tally["total"] or failed):
        return None
    return Check(
        "jest",
        passed=tally["passed"],
        failed=failed,
        skipped=tally["skipped"] + tally["todo"],
        failures=tuple(failures.values()) if failed else (),
    )


PARSER = Parser(parse, ("\nTests: ",), r" +[✓√] .*| ?PASS +\S+\.[cm]?[jt]sx?(?: \(.*\))?")
